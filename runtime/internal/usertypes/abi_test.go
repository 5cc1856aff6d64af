package usertypes

import (
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"sonde/lang/processor"
	"sonde/tests/fixture"
	"sonde/usym/arch"
	"sonde/usym/cfi"
)

// lang and usym may not import each other, so each describes the processor. arg0 and args must mean the same.
func TestDescriptionsAgree(t *testing.T) {
	for _, pair := range []struct {
		files    *arch.Arch
		language *processor.Processor
	}{{arch.X86, processor.X86}, {arch.ARM64, processor.ARM64}} {
		a, p := pair.files, pair.language
		names := func(registers ...arch.Register) (all []string) {
			for _, r := range registers {
				all = append(all, a.Calls.Names[r])
			}
			return all
		}
		agree := func(c arch.Convention, with processor.Convention) bool {
			return slices.Equal(names(c.Integers...), with.Arguments) && c.FirstOnStack == with.FirstOnStack
		}
		if !agree(a.Calls.C, p.C) || !agree(a.Calls.Go, p.Go) || int(a.Frames.Pushed()) != p.PushedByCall ||
			!slices.Equal(names(a.Frames.SP, a.Calls.Goroutine), []string{p.SP, p.Goroutine}) {
			t.Errorf("%s: the conventions differ", a.Name)
		}
		for _, name := range a.Calls.Names {
			if p.Offset(name) < 0 {
				t.Errorf("%s: pt_regs has no %s", a.Name, name)
			}
		}
	}
}

func TestUnknownProcessorHasNoSignatures(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "g++ -g $SRC/types.cc -o prog", "g++"), "prog")
	f.Machine = elf.EM_SPARCV9
	b := Open(f, nil)
	defer b.Close()
	if _, err := b.Signature(entryOf(t, f, "plain"), cfi.New(f, nil, nil)); err == nil || !strings.Contains(err.Error(), "is for EM_SPARCV9") {
		t.Errorf("got %v", err)
	}
}
