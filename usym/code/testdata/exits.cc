extern "C" {
__attribute__((noipa)) int helper(int n) { return n; }
int plain(int n) { return helper(n) + 1; }
int tail(int n) { return helper(n + 1); }
// The unlikely branch goes to a part of its own, and returns from there.
asm(R"(.text
split: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; test %edi, %edi; je 1f; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc
.size split, . - split
cold: .cfi_startproc; .cfi_def_cfa_offset 16; 1: pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc
unrelated: .cfi_startproc; ret; .cfi_endproc)");
}
int main(int argc, char **) { if (argc > 5) throw 1; }
