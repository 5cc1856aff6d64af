-- Prints the least time that a system call takes under ten Lua frames, in nanoseconds.
-- With the argument "trace", LuaJIT makes the call from a trace.
local file = assert(io.open("/dev/null"))
local seek, clock, events = file.seek, os.clock, 500
local shop, cart = {}, {}

if arg[1] == "trace" then
  local ffi = require "ffi"
  ffi.cdef "long lseek(int, long, int);"
  seek = ffi.C.lseek
elseif jit then
  jit.off()
end

local function batch()
  local start, target, offset = clock(), arg[1] and -1 or file, arg[1] and 0 or "set"
  for _ = 1, events do seek(target, offset, 0) end
  return (clock() - start) * 1e9 / events
end

-- The parentheses keep these from being tail calls.
local function store() return (batch()) end
function cart:save() return (store()) end
function cart.total() return (cart:save()) end
function checkout() return (cart.total()) end
function shop.order() return (checkout()) end
local function route() return (shop.order()) end
local function handle() return (route()) end
local function serve() return (handle()) end
package.loaded.shop = shop

local best, stop = math.huge, clock() + 2
while clock() < stop do best = math.min(best, serve()) end
print(best)
