# Prints the least time that a system call takes under ten Ruby frames, in nanoseconds.
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def batch
  start, calls = now, 0
  Process.ppid while (calls += 1) <= 500
  (now - start) / 500.0
end

def descend(depth) = depth > 0 ? descend(depth - 1) : batch

best, finish = Float::INFINITY, now + 2_000_000_000
best = [best, descend(6)].min while now < finish
puts best
