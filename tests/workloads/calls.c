// Usage: calls N [STATUS]
// Calls leaf(i) and getppid() N times, from main through outer and inner.
// With a negative N it does so once every 10 ms, until it is killed.
#include <stdlib.h>
#include <unistd.h>

#define CALLED __attribute__((noipa))

CALLED long leaf(long i) {
  getppid();
  return 2 * i;
}

CALLED long inner(long i) { return leaf(i) + 1; }

CALLED long outer(long i) { return inner(i) + 1; }

int main(int argc, char **argv) {
  long n = atol(argv[1]);
  for (long i = 0; i != n; i++) {
    outer(i);
    if (n < 0)
      usleep(10000);
  }
  return argc > 2 ? atoi(argv[2]) : 0;
}
