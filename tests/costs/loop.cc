// Prints the least time that a tail call, a call and an allocation take together, in nanoseconds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

extern "C" __attribute__((noipa)) int callee(int n) {
  if (n < 0)
    throw n;
  return n + 1;
}

extern "C" __attribute__((noipa)) int jumps(int n) { return callee(n + 1); }

static double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void *volatile block;

int main() {
  double best = 1e18;
  for (double start = now(), end = start + 2e9; start < end; start = now()) {
    for (int i = 0; i < 500; i++)
      free(block = malloc(jumps(i)));
    if (double each = (now() - start) / 500; each < best)
      best = each;
  }
  printf("%f\n", best);
}
