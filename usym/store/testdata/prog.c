#include <stdio.h>

#ifndef NAME
#define NAME hidden
#endif

int table[4];

static inline __attribute__((always_inline)) void say(const char *text) {
  puts(text); // line 10
}

static __attribute__((noipa)) void NAME(const char *text) {
  say(text); // line 14
  table[1]++;
}

int main(int argc, char **argv) { NAME(*argv); }

// A function without a size, then one with unwind rules.
asm(".text\n.globl sizeless\nsizeless: nop; nop; nop; ret\n"
    "follower: .cfi_startproc; nop; nop; ret; .cfi_endproc");
