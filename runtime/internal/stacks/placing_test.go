package stacks

import (
	"testing"

	"sonde/bpf/walker"
)

func TestOnlyThePossibleFramesThatAreReachedAwaitPlacing(t *testing.T) {
	possible := func(pc uint64, rule uint32) []walker.Frame {
		return []walker.Frame{{Address: pc, File: pc, Exact: uint16(walker.Possible)}, {Address: pc, File: pc, Offset: rule, Exact: uint16(walker.CodeRule)}}
	}
	list := newFrameList(append(possible(10, 1), possible(20, 2)...))
	if _, found := list.takePossible(15); found || len(list.entries) > 0 {
		t.Errorf("a pc that is not listed gave %+v", list.entries)
	}
	for range 2 {
		if rule, found := list.takePossible(20); !found || rule != 2 {
			t.Errorf("the rule is %d, %v", rule, found)
		}
	}
	if len(list.entries) != 6 || list.entries[1].File != 20 || list.entries[4].File != 20 {
		t.Errorf("the entries are %+v", list.entries)
	}
}
