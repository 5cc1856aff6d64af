package cfi

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/arch/arm64"
)

const crossGCC = "aarch64-linux-gnu-gcc"

// arm64Agrees reads a compact rule as bpf/walker/c/arm64/frame.h does, and spells the result as readelf would.
func arm64Agrees(row *readelfRow, got, own Compact) bool {
	unsaved := func(column string) bool { return column == "" || column == "u" || column == "s" }
	fp, ra := row.columns[arm64.FP], row.columns[arm64.PC]
	n, b := got.Operands()
	size, words := n*8, b%64
	switch got.Kind() {
	case Outermost:
		return ra == "u" && got == own
	case Popped:
		return row.cfa == fmt.Sprint("sp+", size) && unsaved(fp) && (ra == fmt.Sprint("r", b) || unsaved(ra) && int64(row.returnColumn) == b)
	case Ask: // The usual frames must have a rule.
		below, _ := strconv.Atoi(strings.TrimPrefix(fp, "c-"))
		usual := unsaved(fp) && unsaved(ra) || below < 512 && ra == fmt.Sprint("c-", below-8)
		return !usual || !strings.HasPrefix(row.cfa, "sp+") && !strings.HasPrefix(row.cfa, "x29+")
	}
	if row.cfa != fmt.Sprint(map[Kind]string{SP: "sp+", BP: "x29+"}[got.Kind()], size) {
		return false
	}
	var below int64
	record := true
	switch {
	case b == 0:
		return unsaved(fp) && unsaved(ra) && got == own
	case b < 64:
		below, record = 8*words, false
	case b < 128:
		below = 8*words - 8
	case b < 192 && got.Kind() == SP:
		below = size - 8*words
	case b == 192 && got.Kind() == BP:
		below = size - 8
	case b > 192 && got.Kind() == SP:
		below, record = size-8*words+8, false
	}
	return ra == fmt.Sprint("c-", below) && (record && fp == fmt.Sprint("c-", below+8) || !record && unsaved(fp))
}

func crossLibrary(t *testing.T, name string) string {
	path, err := exec.Command(need.Program(t, crossGCC), "-print-file-name="+name).Output()
	if err != nil || path[0] != '/' {
		need.Skip(t, "needs arm64's %s", name)
	}
	return strings.TrimSpace(string(path))
}

func TestARM64AgreesWithReadelf(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libstdc++.so.6"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := crossLibrary(t, name)
			table := open(t, path)
			checkBothViews(t, table)
			compared := agreeWithReadelf(t, table, path)
			if t.Logf("%d rows", compared); compared < 10_000 {
				t.Errorf("compared only %d rows", compared)
			}
		})
	}
}

func TestARM64Kinds(t *testing.T) {
	for name, c := range map[string]struct {
		flags string
		kinds map[string][]Kind
	}{
		"signed":             {"-mbranch-protection=standard", map[string][]Kind{"_start": {Outermost}, ".plt": {SP}, "large": {SP}, "variable": {SP, BP}}},
		"signed with key B":  {"-mbranch-protection=pac-ret+leaf+b-key", map[string][]Kind{"large": {SP}, "variable": {SP, BP}}},
		"no frame pointers":  {"-fomit-frame-pointer", map[string][]Kind{"large": {SP}}},
		"the ends of stacks": {"-static", map[string][]Kind{"__clone": {SP, Cloned}, "__startcontext": {Outermost}, "restorer": {Signal}}},
	} {
		t.Run(name, func(t *testing.T) {
			need.Program(t, crossGCC)
			path := fixture.Program(t, crossGCC+" -O2 $SRC/aarch64.c -o program "+c.flags)
			table := open(t, path)
			rows := checkBothViews(t, table)
			agreeWithReadelf(t, table, path)
			for function, want := range c.kinds {
				got := kindsIn(t, table, rows, function)
				if len(got) < len(want) || !slices.Equal(got[:len(want)], want) || slices.Contains(got, Ask) {
					t.Errorf("%s has the kinds %v, want %v", function, got, want)
				}
			}
		})
	}
}

// The resolver starts with the frame that the PLT's first entry has left.
func TestARM64LazyBinding(t *testing.T) {
	need.Program(t, crossGCC)
	static := open(t, fixture.Program(t, crossGCC+" -static $SRC/aarch64.c -o program"))
	resolver, _ := static.file.Offset(fixture.Symbol(t, static.file, "_dl_runtime_resolve").Address)
	dynamic := open(t, fixture.Program(t, crossGCC+" -Wl,-z,lazy $SRC/aarch64.c -o program"))
	const landingPad, lastJump = 4, 16
	got, want := ruleIn(static.Rows(), resolver+landingPad), ruleIn(dynamic.Rows(), dynamic.file.Section(".plt").Offset+lastJump)
	if got != want || want != Pack(SP, 2, aloneBelowCFA|1) {
		t.Errorf("the resolver has %#x, and the PLT %#x", got, want)
	}
}

// A runtime's step gives rules in the kernel's form, which user space then has to read too.
func TestARM64SavedAtUndoesCompact(t *testing.T) {
	const cfa = 1 << 20
	table := open(t, crossLibrary(t, "libc.so.6"))
	places := map[int64]bool{}
	for _, row := range table.Rows() {
		if row.Rule.Kind() != SP && row.Rule.Kind() != BP {
			continue
		}
		rule := table.Rule(uint64(row.Offset))
		place := func(c Column) uint64 {
			if c.How != AtOffset {
				return 0
			}
			return uint64(cfa + int64(c.Operand))
		}
		base := uint64(cfa - int64(rule.CFA.Offset))
		if pc, fp := row.Rule.SavedAt(table.Arch(), cfa, base, base); pc != place(rule.Return) || fp != place(rule.Columns[arm64.FP]) {
			t.Fatalf("at %#x: got %#x and %#x for %+v", row.Offset, pc, fp, rule)
		}
		places[row.Rule.b()>>placeShift] = true
	}
	if len(places) < 3 {
		t.Errorf("met only the places %v", places)
	}
}
