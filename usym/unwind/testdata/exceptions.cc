// A throw through a destructor, and calls that never return.
#include <unistd.h>
#include "stepped.h"

struct Guard {
  FUNCTION ~Guard() { NO_TAIL_CALL(); }
};

[[noreturn]] FUNCTION void fail() { throw 7; }
FUNCTION void guarded() { Guard guard; fail(); }

FUNCTION int attempt() {
  try {
    guarded();
  } catch (int thrown) {
    return thrown;
  }
  return 0;
}

int main() {
  attempt(); // binds the symbols
  START_STEPPING();
  _exit(attempt() - 7);
}
