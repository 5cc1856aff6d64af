# Prints the least time that a system call takes under ten Ruby frames, in nanoseconds.
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def batch
  start, calls = now, 0
  Process.ppid while (calls += 1) <= 500
  (now - start) / 500.0
end

def first = second
def second = third
def third = fourth
def fourth = fifth
def fifth = sixth
def sixth = seventh
def seventh = batch

best, finish = Float::INFINITY, now + 2_000_000_000
best = [best, first].min while now < finish
puts best
