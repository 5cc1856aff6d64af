package child

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestSplitAgreesWithTheShell(t *testing.T) {
	for _, command := range []string{
		`a b  c`, " a\tb ", `'a b' "c d"`, `a'b'"c"d`, `'' a ""`, `a\ b \'c`, `"a\"b" "a\b" "a\\b" "\$x"`,
		`'a\' b`, `"it's" 'say "é"'`, "a\\\nb \\\n c", "'a\nb'",
	} {
		printed, err := exec.Command("sh", "-c", `printf '%s\0' `+command).Output()
		if err != nil {
			t.Fatal(err)
		}
		want := strings.Split(strings.TrimSuffix(string(printed), "\x00"), "\x00")
		if got, err := split(command); !slices.Equal(got, want) {
			t.Errorf("split(%q) = %q, %v; want %q", command, got, err, want)
		}
	}
}

func TestSplitRefuses(t *testing.T) {
	for _, command := range []string{"", "  ", `a 'b`, `a "b\"`} {
		if got, err := split(command); err == nil {
			t.Errorf("split(%q) = %q, want an error", command, got)
		}
	}
}
