package probes

import (
	"io"
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
)

func TestIteratorPatternsAndArguments(t *testing.T) {
	s := newTestSet(t)
	s.wantProbes("iter:task", "iter:task")
	s.wantProbes("it:task_f*", "iter:task_file")
	s.wantProbes("iter:get_inf*") // bpf_iter_get_info is a function, and no iterator.
	s.wantMissing("iter:task_fil", "did you mean 'task_file'?")
	task := s.targets("iter:task")[0]
	s.wantArgs(task, "struct bpf_iter_meta * meta", "struct task_struct * task")
	s.wantDeclarations(task, "struct task_struct * task")
}

func TestIteratorRunsOnlyWhenAsked(t *testing.T) {
	c := newTestSet(t).attach("iter:task", counting{})
	before := c.hits()
	must(t, c.Iterators[0].Run(io.Discard))
	if after := c.hits(); before != 0 || after == 0 {
		t.Errorf("got %d runs before and %d after", before, after)
	}
}

func TestIteratorPins(t *testing.T) {
	s := newTestSet(t)
	for given, want := range map[string]string{"iter:task": "", "iter:task:tasks": "/sys/fs/bpf/tasks", "iter:task:/other/tasks": "/other/tasks"} {
		if got := s.attach(given, counting{}).Iterators[0].Pin; got != want {
			t.Errorf("%s would be pinned at %q, want %q", given, got, want)
		}
	}
}

func TestThreadsPatterns(t *testing.T) {
	s := newTestSet(t)
	s.wantProbes("threads:end", "threads:end")
	s.wantProbes("threads:*", "threads:begin", "threads:end")
}

func TestThreadIterationStopsForUserSpace(t *testing.T) {
	stopsTwice := counting{result: asm.Instructions{asm.JGT.Imm(asm.R1, 2, "other"), asm.Mov.Imm(asm.R0, 1), asm.Return()}}
	for goOn, want := range map[bool][]uint64{true: {1, 2}, false: {1}} {
		c := newTestSet(t).attach("threads:begin", stopsTwice)
		var stoppedAt []uint64
		must(t, c.ThreadIterators[0].Run(func() (bool, error) {
			stoppedAt = append(stoppedAt, c.hits())
			return goOn, nil
		}))
		if !slices.Equal(stoppedAt, want) || (c.hits() > 2) != goOn {
			t.Errorf("going on: %t: stopped after %v of %d runs, want %v", goOn, stoppedAt, c.hits(), want)
		}
	}
}
