package lower

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/lang/checked"
)

func TestEachIntrinsicHasOneLowering(t *testing.T) {
	lowered := slices.Collect(maps.Keys(scalarIntrinsics))
	lowered = slices.AppendSeq(lowered, maps.Keys(memoryIntrinsics))
	lowered = slices.AppendSeq(lowered, maps.Keys(actions))
	slices.Sort(lowered)
	if difference := cmp.Diff(slices.Sorted(slices.Values(checked.Intrinsics())), lowered); difference != "" {
		t.Errorf("-checked +lowered:\n%s", difference)
	}
}
