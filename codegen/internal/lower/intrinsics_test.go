package lower

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/lang/checked"
)

func TestEachIntrinsicHasOneLowering(t *testing.T) {
	source, err := os.ReadFile("../../../lang/checked/call.go")
	if err != nil {
		t.Fatal(err)
	}
	named := []checked.Intrinsic{keepOnEntry, readOnly}
	for _, match := range regexp.MustCompile(`Intrinsic = "(\w+)"`).FindAllSubmatch(source, -1) {
		named = append(named, checked.Intrinsic(match[1]))
	}
	slices.Sort(named)
	lowered := slices.Collect(maps.Keys(scalarIntrinsics))
	lowered = slices.AppendSeq(lowered, maps.Keys(memoryIntrinsics))
	lowered = slices.AppendSeq(lowered, maps.Keys(actions))
	slices.Sort(lowered)
	if difference := cmp.Diff(named, lowered); difference != "" {
		t.Errorf("-checked +lowered:\n%s", difference)
	}
}
