package printf

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	const source = "%-08llums 100%% %.3s%rx%rh%r%gr 5%\n"
	want := &Format{
		Source: source,
		Texts:  []string{"", "ms 100% ", "", "", "", "", " 5%\n"},
		Verbs: []Verb{
			{Flags: "-0", Width: 8, Precision: -1, Length: "ll", Conversion: "u"},
			{Precision: 3, Conversion: "s"},
			{Precision: -1, Conversion: "rx"},
			{Precision: -1, Conversion: "rh"},
			{Precision: -1, Conversion: "r"},
			{Precision: -1, Conversion: "gr"},
		},
	}
	got, err := Parse(source)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(err, diff)
	}
	for _, bad := range []string{"%a", "%n", "%ll", "%99999999999999999999d", "%.70000s"} {
		if _, err := Parse(bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
