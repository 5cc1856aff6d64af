package unwind

import (
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// The C library's own rules are withheld, and then judge the inferred ones wherever a stack can have a
// caller or a system call. Elsewhere some of its assembly has rules that leave out its pushes.
func TestInferAgreesWithTheCompiler(t *testing.T) {
	file, err := (*elffile.View)(nil).OpenLibrary("libc")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text := file.Section(".text")
	code, err := text.Data()
	if err != nil {
		t.Fatal(err)
	}
	table := cfi.New(file, nil, nil)
	walker := &Walker{Arch: arch.X86}
	walker.prepare()
	n := inference{table: table, walker: walker.processor.(*x86Walker), rows: []cfi.Row{{}}}
	n.add(text.Offset, code)
	compiled, inferred := table.Rows(), n.run()
	var calls, agreed int
	for at, inst := range x86.All(code, text.Offset) {
		want, got := ruleAt(compiled, at), ruleAt(inferred, at)
		if inst.Op != x86asm.CALL && inst.Op != x86asm.SYSCALL || want.Kind() != cfi.SP && want.Kind() != cfi.BP {
			continue
		}
		if calls++; got == want {
			agreed++
		} else if got.Kind() == want.Kind() { // A frame can rightly be found from either register.
			t.Errorf("at %#x the rule is %#x, want %#x", at, got, want)
		}
	}
	if agreed < 1000 || agreed < calls*9/10 {
		t.Errorf("%d of %d calls have their rule", agreed, calls)
	}
}
