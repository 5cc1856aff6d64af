#include <unistd.h>

volatile int fast;
int by_table(void) { return 1; }
static int by_loop(void) { return 2; }
static int (*choose(void))(void) { return fast ? by_table : by_loop; }
int sum(void) __attribute__((ifunc("choose")));

#ifdef __x86_64__
// Instructions of 4, 1, 10 and 1 bytes.
asm(".text\n.globl steps\nsteps: endbr64; nop; movabs $1, %rax; ret");
#endif

int main(void) { return sum() + getppid(); }
