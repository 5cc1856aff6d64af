/* Frames of several shapes, and the code at the ends of stacks. It is only read. */
#define _GNU_SOURCE
#include <alloca.h>
#include <sched.h>
#include <ucontext.h>

__attribute__((noipa)) int use(void *memory) { return *(volatile char *)memory; }
__attribute__((noipa)) int large(void) { char a[70000]; return use(a) + 1; }
__attribute__((noipa)) int variable(int n) { return use(alloca(n)) + large(); }

/* As in the vDSO. */
__asm__(".text; nop; .globl restorer; .type restorer, %function; restorer: mov x8, #139; svc #0; .size restorer, 8");

int main(int argc, char **argv) {
  makecontext((ucontext_t *)argv, 0, 0);
  return clone(use, argv, 0, 0) + variable(argc);
}
