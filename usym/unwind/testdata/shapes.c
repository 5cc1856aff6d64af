/* Frames of every shape, the PLT, the vDSO, and a program's end. */
#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include "stepped.h"

FUNCTION void use(void *memory) { *(volatile char *)memory = 1; }
FUNCTION void large(void) { char a[70000]; use(a); }
FUNCTION void variable(int n) { use(alloca(n)); large(); }

FUNCTION void realigned(int n) {
#ifndef PLAIN
  _Alignas(64) char a[64];
  use(a);
  use(alloca(n));
#endif
  variable(n);
}

FUNCTION int compare(const void *a, const void *b) { return strcmp(a, b); }

int main(int argc, char **argv) {
  START_STEPPING();
  realigned(argc * 24);
  char words[][4] = {"one", "two", "six"};
  qsort(words, 3, 4, compare);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return 0;
}
