"""Prints the least time that getppid takes under ten Python frames, in microseconds."""
import os, time


def batch():
    start = time.thread_time()
    for _ in range(500):
        os.getppid()
    return (time.thread_time() - start) / 500


exec("def call0(): return batch()\n" + "".join(f"def call{i + 1}(): return call{i}()\n" for i in range(7)))
time.sleep(1)  # for the interpreter's rules to load
best = 1
for _ in range(60):
    best = min(best, call7())
print(f"{best * 1e6:.1f}")
