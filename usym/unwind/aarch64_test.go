package unwind

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
)

const crossGCC = "aarch64-linux-gnu-gcc"

func TestARM64MadeUpStacks(t *testing.T) {
	need.Program(t, crossGCC)
	table, at := loadLabels(t, crossGCC+" -nostdlib -static-pie $SRC/aarch64.s -o program")
	const signature = 0x58 << 48
	start, back := at["start_back"], at["framed_back"]
	framed := []uint64{hole, hole, 0, start | signature, hole, hole}
	before := func(words ...uint64) []uint64 { return append(words, framed...) }
	context := make([]uint64, 72)
	context[69], context[70], context[71] = back, slot(72), at["leaf"] // the link register, sp and pc
	for name, c := range map[string]struct {
		frames     string // the first is the pc; "!" marks a later one that is exact
		stack      []uint64
		lr, fp, x0 uint64
		outcome    Outcome
	}{
		"a leaf":                         {frames: "leaf framed_back start_back", lr: back, stack: framed},
		"signed, and not yet saved":      {frames: "framed_unsaved start_back", lr: start | signature},
		"a stale link register":          {frames: "framed_back start_back", lr: back, stack: framed},
		"a caller has no link register":  {frames: "leaf forgets_back", lr: at["forgets_back"], outcome: UnknownRegister},
		"a signal in a leaf":             {frames: "leaf restorer! leaf! framed_back start_back", lr: at["restorer"], stack: before(context...)},
		"clone's parent":                 {frames: "cloned start_back", lr: start, x0: 7},
		"clone's child":                  {frames: "cloned", lr: start},
		"a wild call":                    {frames: "nowhere framed_back start_back", lr: back, stack: framed},
		"a wild return":                  {frames: "nowhere", lr: at["nowhere"], stack: framed, outcome: Unmapped},
		"a veneer":                       {frames: "veneer framed_back start_back", lr: back, stack: framed},
		"no rules, at the entry":         {frames: "bare framed_back start_back", lr: back | signature, stack: framed},
		"no rules, in a call":            {frames: "leaf bare_back framed_back start_back", lr: at["bare_back"], stack: before(0, back, hole, hole)},
		"no rules, not after a call":     {frames: "bare", lr: at["framed_unsaved"], stack: framed, outcome: NoRules},
		"no return, by the record":       {frames: "leaf endless_back framed_back start_back", lr: at["endless_back"], fp: slot(0), stack: before(slot(8), back, 1, 2, 3, 4)},
		"no return, the caller's record": {frames: "leaf recordless_back", lr: at["recordless_back"], fp: slot(4), stack: before(back, 0), outcome: NoRules},
		"no return, no frame":            {frames: "spin calls_spin_back framed_back start_back", lr: at["calls_spin_back"], fp: slot(0), stack: before(slot(4), back)},
		"generated code":                 {frames: "generated generated framed_back start_back", fp: slot(0), stack: before(slot(2), at["generated"], slot(8), back, 1, 2)},
		"generated code, with no record": {frames: "generated", fp: slot(0), stack: []uint64{0, 77}, outcome: NoRules},
		"generated code, just called":    {frames: "generated", lr: back, fp: slot(2), stack: framed, outcome: NoRules},
	} {
		t.Run(name, func(t *testing.T) {
			var want []Frame
			for i, label := range strings.Fields(c.frames) {
				label, exact := strings.CutSuffix(label, "!")
				want = append(want, Frame{at[label], exact || i == 0})
			}
			registers := RegistersOf([]uint64{arm64.X0: c.x0, arm64.FP: c.fp, arm64.LR: c.lr, arm64.SP: slot(0), arm64.PC: want[0].Address})
			walker := Walker{Arch: arch.ARM64, Restore: func(link, _ uint64) uint64 { return link &^ signature }}
			if got, outcome := walker.Walk(nil, registers, &madeUp{table, c.stack}, 100); !slices.Equal(got, want) || outcome != c.outcome {
				t.Errorf("got %v (%v), want %v (%v)", got, outcome, want, c.outcome)
			}
		})
	}
}

// The C library's own rules are withheld, and then judge the derived ones at every instruction.
func TestARM64InferAgreesWithTheCompiler(t *testing.T) {
	path, err := exec.Command(need.Program(t, crossGCC), "-print-file-name=libc.so.6").Output()
	if err != nil || path[0] != '/' {
		need.Skip(t, "needs arm64's libc")
	}
	file := fixture.Open(t, strings.TrimSpace(string(path)))
	text, table := file.Section(".text"), cfi.New(file, nil, nil)
	code, err := text.Data()
	if err != nil {
		t.Fatal(err)
	}
	r, compiled := &region{start: text.Offset, code: code}, table.Rows()
	new(arm64Walker).inferRegion(table, r, 1<<30)
	var calls, agreed, wrongCalls, all, wrong int
	for at := 0; at < len(code); at += arm64.InstructionSize {
		want, got, word := ruleAt(compiled, r.start+uint64(at)), r.rules[at], arm64.AtByte(code, at)
		if want.Kind() != cfi.SP && want.Kind() != cfi.BP || word.IsHint() { // Padding has the rule of what it follows.
			continue
		}
		differs := got.Kind() == want.Kind() && !got.SameCFA(want) // A frame can rightly be found from either register.
		if all++; differs {
			wrong++
		}
		if word.Calls() {
			if calls++; got == want {
				agreed++
			} else if got.Kind() == want.Kind() {
				wrongCalls++
				t.Logf("at %#x the rule is %#x, want %#x", r.start+uint64(at), got, want)
			}
		}
	}
	t.Logf("%d of %d calls have their rule, and %d another; %d of %d instructions have another CFA", agreed, calls, wrongCalls, wrong, all)
	if agreed < calls*8/10 || wrongCalls > calls/1000 || wrong > all/1000 {
		t.Fail()
	}
}
