extern "C" {
__attribute__((noipa)) int helper(int n) { return n; }
int plain(int n) { return helper(n) + 1; }
int tail(int n) { return helper(n + 1); }
int puts(const char *);
int imported(const char *text) { return puts(text); }
int through(int (*function)()) { return function(); }
#define CASE(name) __attribute__((noipa)) int name() { return *#name; }
CASE(a) CASE(b) CASE(c) CASE(d) CASE(e)
int choose(unsigned n) {
  switch (n) { case 0: return a(); case 1: return b(); case 2: return c(); case 3: return d(); case 4: return e(); }
  __builtin_unreachable();
}
// The unlikely branch goes to a part of its own, and returns from there.
#ifdef __aarch64__
asm(R"(.text
split: .cfi_startproc; sub sp, sp, 16; .cfi_def_cfa_offset 16; cbz w0, 1f; add sp, sp, 16; .cfi_def_cfa_offset 0; ret; .cfi_endproc
.size split, . - split
cold: .cfi_startproc; .cfi_def_cfa_offset 16; 1: add sp, sp, 16; .cfi_def_cfa_offset 0; ret; .cfi_endproc
unrelated: .cfi_startproc; ret; .cfi_endproc
maybe: .cfi_startproc; cmp w0, 0; b.gt near; cbnz w1, near; tbz x2, 40, near; ret; .cfi_endproc
near: .cfi_startproc; ret; .cfi_endproc
// Only the table leads to the second part.
cold_case: .cfi_startproc; cmp w0, 1; b.hi 2f; adrp x1, 4f; add x1, x1, :lo12:4f; ldrb w1, [x1, w0, uxtw]
  adr x2, 2f; add x1, x2, w1, sxtb 2; br x1; 2: ret; .cfi_endproc
.cfi_startproc; 3: ret; .cfi_endproc
// The literal reads as a return instruction.
literal: .cfi_startproc; ldr w0, 5f; ret; 5: ret; .cfi_endproc
// Two paths bring different targets to one jump.
either: .cfi_startproc; adrp x1, :got:puts; ldr x1, [x1, :got_lo12:puts]; cbz x0, 7f; 6: br x1; 7: mov x1, x2; b 6b; .cfi_endproc
// This is how a linker works round an erratum.
detour: .cfi_startproc; b 9f; 8: ret; .cfi_endproc
9: ldr x0, [x0]; b 8b
.section .rodata; 4: .byte 0, (3b - 2b) / 4; .text)");
#else
asm(R"(.text
split: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; test %edi, %edi; je 1f; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc
.size split, . - split
cold: .cfi_startproc; .cfi_def_cfa_offset 16; 1: pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc
unrelated: .cfi_startproc; ret; .cfi_endproc
maybe: .cfi_startproc; test %edi, %edi; jg near; ret; .cfi_endproc
near: .cfi_startproc; ret; .cfi_endproc
# Only the table leads to the second part.
cold_case: .cfi_startproc; cmp $1, %edi; ja 2f; lea 4f(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax; 2: ret; .cfi_endproc
.cfi_startproc; 3: ret; .cfi_endproc
.section .rodata; 4: .long 2b - 4b, 3b - 4b; .text)");
#endif
}
int main(int argc, char **) { if (argc > 5) throw 1; }
