package stacks

import (
	"testing"

	"sonde/bpf/walker"
)

func TestOnlyAWholeListIsMatchedFromTheOutermost(t *testing.T) {
	frame, end := walker.Frame{Exact: uint16(walker.Grouped)}, walker.Frame{Exact: uint16(walker.GroupEnd)}
	whole, cut := newFrameList([]walker.Frame{frame, end}), newFrameList([]walker.Frame{frame, end, frame})
	whole.alignGroups(3)
	cut.alignGroups(3)
	if whole.due != -2 || cut.due != 0 {
		t.Errorf("the first group waits for %d loops in a whole list, and for %d in one that is cut", -whole.due, -cut.due)
	}
}
