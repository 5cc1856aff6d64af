package all

import (
	"maps"
	"testing"

	"sonde/bpf/loader"
	"sonde/bpf/walker"
	"sonde/usym/cfi"
)

func TestEveryRuntimeHasANumber(t *testing.T) {
	if len(Runtimes) >= walker.MaxRuntimes || walker.MaxRuntimes-1 > cfi.MaxRuntime {
		t.Errorf("%d runtimes, with %d numbers in the walker and %d in rules", len(Runtimes), walker.MaxRuntimes-1, cfi.MaxRuntime)
	}
}

// The compiler budgets the BPF stack without the steps, which on some kernels are linked in.
func TestNoStepMakesTheWalkerDeeper(t *testing.T) {
	library, err := walker.CallGraph()
	if err != nil {
		t.Fatal(err)
	}
	for _, runtime := range Runtimes {
		object, err := runtime.Step.Object()
		if err != nil {
			t.Fatal(err)
		}
		linked := loader.CallGraphOf(object)
		maps.Copy(linked, library)
		linked["run_linked_step"] = loader.Frame{Callees: []string{"step"}}
		for _, unit := range []int{16, 32} {
			if with, without := linked.Depth(unit, walker.UserStack), library.Depth(unit, walker.UserStack); with != without {
				t.Errorf("with %s the walker takes %+v, and without it %+v", runtime.Language, with, without)
			}
		}
	}
}
