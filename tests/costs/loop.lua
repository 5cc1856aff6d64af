-- Prints the least time that a system call takes under ten Lua frames, in nanoseconds.
local file = assert(io.open("/dev/null"))
local seek, clock, events = file.seek, os.clock, 500
local shop, cart = {}, {}

-- Without its frames, the kernel cannot walk through a trace of LuaJIT's.
if jit then jit.off() end

local function batch()
  local start = clock()
  for _ = 1, events do seek(file, "set") end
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
