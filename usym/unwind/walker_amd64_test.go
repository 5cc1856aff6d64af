package unwind

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

func loadFrames(t testing.TB) (*cfi.Table, map[string]uint64) {
	return loadLabels(t, "gcc -nostdlib -static-pie $SRC/frames.s -o program")
}

func TestMadeUpStacks(t *testing.T) {
	table, at := loadFrames(t)
	start := at["start_back"]
	context := func(pc, sp uint64) []uint64 { return append(make([]uint64, 20), sp, pc) }
	type set = map[arch.Register]uint64
	for name, c := range map[string]struct {
		frames    string // the first is the pc; "!" marks a later one that is exact
		stack     []uint64
		registers set // rsp is slot 1 unless given
		limit     int
		outcome   Outcome
	}{
		"plain":                     {frames: "leaf pushes_back start_back", stack: []uint64{0, at["pushes_back"], 0, start}},
		"exactly at the limit":      {frames: "leaf start_back", stack: []uint64{0, start}, limit: 2},
		"past the limit":            {frames: "leaf", stack: []uint64{0, start}, limit: 1, outcome: Limit},
		"a zero ends it":            {frames: "leaf", stack: []uint64{0, 0}},
		"return address not copied": {frames: "leaf", stack: []uint64{0, hole}, outcome: Unreadable},
		"needless word not copied":  {frames: "leaf pushes_back start_back", stack: []uint64{0, at["pushes_back"], hole, start}},
		"caller in no mapping":      {frames: "leaf", stack: []uint64{0, 77}, outcome: Unmapped},
		"pc in no mapping":          {frames: "nowhere", stack: []uint64{0, at["pushes"] + 1}, outcome: Unmapped},
		"no rules for a wild call":  {frames: "nowhere start_back", stack: []uint64{0, start}},
		"a wild return":             {frames: "nowhere", stack: []uint64{at["nowhere"], start}, outcome: Unmapped},
		"restored rbx": {frames: "leaf pushes_back by_rbx_back start_back",
			stack: []uint64{0, at["pushes_back"], slot(6), at["by_rbx_back"], hole, hole, 0, start}},
		"lost rbx": {frames: "loses_rbx by_rbx_back", stack: []uint64{0, at["by_rbx_back"], 0, start},
			registers: set{x86.RBX: slot(2)}, outcome: UnknownRegister},
		"values":                   {frames: "by_values by_rbx_back start_back", stack: []uint64{0, at["by_rbx_back"], 0, 0, start}},
		"call at a function's end": {frames: "leaf follows start_back", stack: []uint64{0, at["follows"], 1, 2, 3, start}},
		"address in a register":    {frames: "in_register start_back", registers: set{x86.RDI: start}},
		"endless expression":       {frames: "endless_expression", outcome: BadRule},
		"frame that is its own caller": {frames: "by_rbp by_rbp_back", stack: []uint64{0, 0, slot(2), at["by_rbp_back"]},
			registers: set{x86.RBP: slot(2)}, outcome: NoProgress},
		"down to another stack": {frames: "by_rbp pushes_back start_back", stack: []uint64{0, at["pushes_back"], 0, start},
			registers: set{x86.RBP: slot(0), x86.RSP: slot(100)}},
		"down, but not to a call": {frames: "by_rbp", stack: []uint64{0, at["pushes"] + 1, 0, start},
			registers: set{x86.RBP: slot(0), x86.RSP: slot(100)}, outcome: NoProgress},
		"signal at a function's start": {frames: "leaf restorer! follows! start_back",
			stack: append([]uint64{start, at["restorer"]}, context(at["follows"], slot(0))...)},

		"no rules for a push":    {frames: "leaf omits_push_back start_back", stack: []uint64{0, at["omits_push_back"], 77, start}},
		"no rules, at the entry": {frames: "bare start_back", stack: []uint64{0, start}},
		"no rules, restoring rbx": {frames: "leaf bare_back by_rbx_back start_back",
			stack: []uint64{0, at["bare_back"], start, slot(6), start, at["by_rbx_back"], 0, start}},
		"no rules, not after a call":         {frames: "bare", stack: []uint64{0, at["pushes"] + 1, 0, start}, outcome: NoRules},
		"no rules, a switch is no tail call": {frames: "bare_switch", stack: []uint64{0, 0, 0, 77}, registers: set{x86.RSP: slot(3), x86.RBP: start}, outcome: NoRules},
		"no rules, no return":                {frames: "leaf bare_loop_back start_back", stack: []uint64{0, at["bare_loop_back"], at["pushes_back"], 0, 0, start}},
		"no rules, stale address":            {frames: "leaf bare_aborts_back start_back", stack: []uint64{0, at["bare_aborts_back"], at["pushes_back"], start}},
		"no rules, by rbp": {frames: "opaque calls_opaque_back start_back", stack: []uint64{0, 0, 0, at["calls_opaque_back"], 0, start},
			registers: set{x86.RBP: slot(2)}},
		"no rules, the caller's rbp": {frames: "opaque", stack: []uint64{0, 0, 0, start}, registers: set{x86.RBP: slot(2)}, outcome: NoRules},
		"no rules, rbp is zero":      {frames: "opaque", stack: []uint64{0, 0}, registers: set{x86.RBP: 0}, outcome: NoRules},

		"frame pointers to their end": {frames: "framed_back framed_back", stack: []uint64{0, 1, 0, at["framed_back"]}, registers: set{x86.RBP: slot(2)}},
		"generated code": {frames: "generated generated start_back", stack: []uint64{0, 0, slot(4), at["generated"], 0, start},
			registers: set{x86.RBP: slot(2)}},
		"generated, rbp is zero": {frames: "generated generated", stack: []uint64{0, 0, 0, at["generated"]}, registers: set{x86.RBP: slot(2)}, outcome: NoRules},
		"generated, rbp below":   {frames: "generated", stack: []uint64{0, start}, registers: set{x86.RBP: slot(0)}, outcome: NoRules},
		"generated, not code":    {frames: "generated", stack: []uint64{0, 0, 0, 77}, registers: set{x86.RBP: slot(2)}, outcome: NoRules},
	} {
		t.Run(name, func(t *testing.T) {
			var want []Frame
			for i, label := range strings.Fields(c.frames) {
				label, exact := strings.CutSuffix(label, "!")
				want = append(want, Frame{at[label], exact || i == 0})
			}
			var registers Registers
			registers.Set(x86.RIP, want[0].Address)
			registers.Set(x86.RSP, slot(1))
			for register, value := range c.registers {
				registers.Set(register, value)
			}
			if c.limit == 0 {
				c.limit = 100
			}
			walker, process := new(Walker), &madeUp{table, c.stack}
			got, outcome := walker.Walk(nil, registers, process, c.limit)
			if !slices.Equal(got, want) || outcome != c.outcome {
				t.Errorf("got %v (%v), want %v (%v)", got, outcome, want, c.outcome)
			}
			again := func() { walker.Walk(got[:0], registers, process, c.limit) }
			if readsCode := strings.Contains(name, "no rules") || strings.HasPrefix(name, "down") || strings.HasPrefix(name, "frame") || c.outcome == Unmapped || c.outcome == NoRules; !readsCode {
				if allocations := testing.AllocsPerRun(10, again); allocations != 0 {
					t.Errorf("a second walk allocates %v times", allocations)
				}
			}
		})
	}
}

func TestExpressions(t *testing.T) {
	table, at := loadFrames(t)
	process := &madeUp{table, []uint64{0x1122334455667788}}
	var registers Registers
	registers.Set(x86.RSP, stackBase)
	registers.Set(x86.RIP, at["leaf"])
	evaluate := func(expression string) (uint64, Outcome) {
		e := evaluator{&arch.X86.Frames, process, &registers, process.Locate(at["leaf"] - 1)}
		return e.evaluate([]byte(expression))
	}
	const minus7, two, three = "\x09\xf9", "\x32", "\x33"
	for expression, want := range map[string]int64{
		"\x4f": 31, "\x08\xff": 255, "\x09\xff": -1, "\x0a\xfe\xff": 65534, "\x0b\xfe\xff": -2,
		"\x0c\x00\x00\x00\x80": 1 << 31, "\x0d\x00\x00\x00\x80": -1 << 31,
		"\x0e\x01\x00\x00\x00\x01\x00\x00\x00": 1<<32 + 1, "\x0f\xfd\xff\xff\xff\xff\xff\xff\xff": -3,
		"\x10\xe5\x8e\x26": 624485, "\x11\xc0\xbb\x78": -123456,
		"\x03\x10\x00\x00\x00\x00\x00\x00\x00": loadAddress + 16,
		"\x57":                                 stackBase, "\x90\x07": stackBase, "\x77\x78": stackBase - 8, "\x92\x07\x10": stackBase + 16,
		"\x77\x00\x06": 0x1122334455667788, "\x77\x00\x94\x02": 0x7788, "\x77\x00\x94\x08": 0x1122334455667788,
		three + "\x12\x1e": 9, two + three + "\x13": 2, two + three + "\x14": 2, minus7 + two + three + "\x15\x02": -7,
		two + three + "\x16\x1c": 1, minus7 + two + three + "\x17": 2, minus7 + two + three + "\x17\x13": -7, minus7 + two + three + "\x17\x13\x13": 3,
		minus7 + "\x19": 7, two + "\x1f": -2, two + "\x20": -3, two + "\x23\x80\x01\x96": 130,
		minus7 + three + "\x1a": 1, minus7 + two + "\x1b": -3, "\x37" + three + "\x1d": 1, minus7 + two + "\x21": -5,
		minus7 + two + "\x22": -5, three + two + "\x24": 12, minus7 + "\x08\x3e\x25": 3, minus7 + two + "\x26": -2, two + three + "\x27": 1,
		two + two + "\x29": 1, minus7 + two + "\x2a": 0, two + minus7 + "\x2b": 1, two + two + "\x2c": 1, minus7 + two + "\x2d": 1, two + two + "\x2e": 0,
		two + "\x2f\x01\x00" + three: 2, two + "\x31\x28\x01\x00" + three: 2, two + "\x30\x28\x01\x00" + three: 3,
	} {
		if got, outcome := evaluate(expression); int64(got) != want || outcome != Stepped {
			t.Errorf("% x gives %d (%d), want %d", expression, int64(got), outcome, want)
		}
	}
	for expression, want := range map[string]Outcome{
		"": BadRule, two + "\x22": BadRule, two + "\x30\x1b": BadRule, two + "\x30\x1d": BadRule, "\x0c\x00": BadRule,
		two + two + "\xe0": BadRule, two + "\x2f\x10\x00": BadRule, strings.Repeat(two, 100): BadRule,
		two + "\x06": Unreadable, "\x73\x00": UnknownRegister, "\x92\x30\x00": UnknownRegister,
	} {
		if _, outcome := evaluate(expression); outcome != want {
			t.Errorf("% x ends with %d, want %v", expression, outcome, want)
		}
	}
}

func FuzzExpression(f *testing.F) {
	table, at := loadFrames(f)
	f.Add([]byte("\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"))
	f.Fuzz(func(t *testing.T, expression []byte) {
		process := &madeUp{table, []uint64{stackBase}}
		registers := RegistersOf(make([]uint64, x86.NumRegisters))
		e := evaluator{&arch.X86.Frames, process, &registers, process.Locate(at["leaf"])}
		if _, outcome := e.evaluate(expression, stackBase); !slices.Contains([]Outcome{Stepped, BadRule, Unreadable, UnknownRegister}, outcome) {
			t.Errorf("ended with %v", outcome)
		}
	})
}

// FuzzWalk puts arbitrary code in a gap, and walks an arbitrary stack from it.
func FuzzWalk(f *testing.F) {
	table, at := loadFrames(f)
	original, _ := table.File().Read(0, table.File().Size())
	gap := at["bare"] - loadAddress
	f.Add(original[gap:gap+64], []byte("\x01\x10\x02\x80\x20\x10\x05\x10"), uint8(0))
	f.Fuzz(func(t *testing.T, code, words []byte, start uint8) {
		const limit = 20
		image := slices.Clone(original)
		copy(image[gap:gap+256], code)
		file, err := elffile.FromBytes("fuzzed", image)
		if err != nil {
			t.Fatal(err)
		}
		process := &madeUp{table: cfi.New(file, nil, nil)}
		for ; len(words) >= 2; words = words[2:] {
			if word := binary.LittleEndian.Uint16(words); word < 1<<15 {
				process.stack = append(process.stack, loadAddress+uint64(word))
			} else {
				process.stack = append(process.stack, slot(int(word%64)))
			}
		}
		registers := RegistersOf(make([]uint64, x86.NumRegisters))
		registers.Values[x86.RIP], registers.Values[x86.RSP], registers.Values[x86.RBP] = at["bare"]+uint64(start), slot(1), slot(4)
		frames, outcome := new(Walker).Walk(nil, registers, process, limit)
		if len(frames) == 0 || len(frames) > limit || outcome >= NumOutcomes {
			t.Errorf("%d frames, outcome %d", len(frames), outcome)
		}
	})
}
