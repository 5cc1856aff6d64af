/* A stack that the program made itself. */
#include <stdlib.h>
#include <ucontext.h>
#include "stepped.h"

static ucontext_t home, away;

FUNCTION void yield(void) { swapcontext(&away, &home); NO_TAIL_CALL(); }
FUNCTION void coroutine(void) { yield(); NO_TAIL_CALL(); }

int main(void) {
  START_STEPPING();
  getcontext(&away);
  away.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  away.uc_link = &home;
  makecontext(&away, coroutine, 0);
  swapcontext(&home, &away);
  swapcontext(&home, &away);
  return 0;
}
