/* Nested handlers, one of them on another stack, and a jump out of a fault. */
#include <setjmp.h>
#include <stdlib.h>
#include "stepped.h"

static sigjmp_buf recovery;

FUNCTION void nested(int number) { NO_TAIL_CALL(); }
FUNCTION void outer(int number) { raise(SIGALRM); NO_TAIL_CALL(); }
FUNCTION void interrupted(void) { raise(SIGUSR1); NO_TAIL_CALL(); }
FUNCTION void on_fault(int number) { siglongjmp(recovery, 1); }

/* The fault is at the first instruction, where pc-1 is another function. */
FUNCTION void fault(int *nowhere) { *nowhere = 1; }

int main(void) {
  char above[1 << 16]; /* so that the walk goes down to leave it */
  sigaltstack(&(stack_t){.ss_sp = above, .ss_size = sizeof above}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer, .sa_flags = SA_ONSTACK}, NULL);
  signal(SIGALRM, nested);
  signal(SIGSEGV, on_fault);
  START_STEPPING();
  interrupted();
  if (!sigsetjmp(recovery, 1)) fault(NULL);
  exit(0);
}
