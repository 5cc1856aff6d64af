package walker

import (
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The kinds of rule, as the library has been compiled with them.
const (
	ask             = uint32(walkerRuleKindRULE_ASK)
	bySP            = uint32(walkerRuleKindRULE_SP)
	byBP            = uint32(walkerRuleKindRULE_BP)
	outermost       = uint32(walkerRuleKindRULE_OUTERMOST)
	plt             = uint32(walkerRuleKindRULE_PLT)
	signal          = uint32(walkerRuleKindRULE_SIGNAL)
	realigned       = uint32(walkerRuleKindRULE_REALIGNED)
	framePointer    = uint32(walkerRuleKindRULE_FRAME_POINTER)
	otherStack      = uint32(walkerRuleKindRULE_SWITCH)
	byRuntime       = uint32(walkerRuleKindRULE_RUNTIME)
	owned           = uint32(walkerRuleKindRULE_OWNED)
	interpreterBySP = uint32(walkerRuleKindRULE_INTERPRETER_SP)
)

func rule(kind, n, savedBP uint32) uint32 { return kind | savedBP<<4 | n<<12 }

// The made-up functions.
const (
	leaf = 0x1000 + iota*0x100
	savesBP
	usesBP
	start
	stub
	restorer
	aligned
	noRules
	switcher
	ofRuntime
	asks
	huge
)

func madeUpCode(f *fixture) uint64 {
	code := f.code(0, Row{0, ask},
		Row{leaf, rule(bySP, 1, 0)}, Row{savesBP, rule(bySP, 4, 2)}, Row{usesBP, rule(byBP, 2, 2)},
		Row{start, outermost}, Row{stub, rule(plt, 11, 0)}, Row{restorer, signal}, Row{aligned, rule(realigned, 1, 0)},
		Row{noRules, framePointer}, Row{switcher, rule(otherStack, 2, 2)}, Row{ofRuntime, rule(byRuntime, 3, 2)},
		Row{asks, ask}, Row{huge, rule(bySP, 100_000, 0)}, Row{huge + 0x100, ask})
	return code
}

func TestRules(t *testing.T) {
	f := newFixture(t, nil)
	code := madeUpCode(f)
	end := code + start + 5
	words, at := f.stack(200)
	run := func(name string, test func()) {
		t.Run(name, func(t *testing.T) {
			f.t = t
			clear(words)
			test()
		})
	}

	run("rbp is restored for a caller that needs it", func() {
		words[0], words[3], words[4], words[21] = code+savesBP+9, at(20), code+usesBP+9, end
		f.expect(code+leaf, at(0), 1, Whole, words[0], words[4], end)
	})
	run("a return address belongs to the call before it", func() {
		words[0], words[1] = code+savesBP, end
		f.expect(code+leaf, at(0), 0, Whole, code+savesBP, end)
	})
	run("a stub has pushed a word by its second half", func() {
		words[0], words[1] = end, end+1
		f.expect(code+stub+10, at(0), 0, Whole, end)
		f.expect(code+stub+11, at(0), 0, Whole, end+1)
	})
	run("a signal frame leads to an exact pc on any stack", func() {
		words[100] = code + restorer + 1
		words[101+20], words[101+21] = at(0), code+leaf
		words[0] = end
		f.expect(code+leaf, at(100), 0, Whole, code+restorer+1, code+leaf, end)
	})
	run("a realigned frame keeps its CFA on the stack", func() {
		words[9], words[10], words[29], words[41] = at(30), at(40), code+usesBP+1, end
		f.expect(code+aligned, at(0), at(10), Whole, code+usesBP+1, end)
	})
	run("a frame may be of any size", func() {
		words[99_999] = end
		f.expect(code+huge, at(0), 0, Whole, end)
	})
	run("frame pointers serve where there are no rules", func() {
		words[4], words[5], words[9] = at(8), code+noRules+4, end
		f.expect(f.generate(framedCode), at(0), at(4), Whole, code+noRules+4, end)
	})
	run("the nearest sign says whether code keeps a frame pointer", func() {
		const opens, storesLocal, returns = "\x48\x83\xec\x08", "\x48\x89\x45\xf8", "\x5d\xc3"
		far := strings.Repeat("\x48\x01\xc0", 100)
		words[5] = end
		for _, framed := range []string{framedCode + far, framedCode + "\x53" + opens + far, far + opens + storesLocal + far} {
			f.expect(f.generate(framed), at(0), at(4), Whole, end)
		}
		for _, frameless := range []string{far, framedCode + far + opens, storesLocal + opens, framedCode + returns, framedCode + "\xcc\xcc", framedCode + far[:9] + "\xeb\xf5\x90\x53"} {
			f.expect(f.generate(frameless), at(0), at(4), AskRule)
		}
	})
	run("a wild call is left by its return address", func() {
		words[1], words[2] = end, end
		f.expect(0, at(1), 0, Whole, end)
		f.expect(at(50), at(1), 0, Whole, end)
		words[0] = 0x1234
		for _, sp := range []uint64{at(1), at(2), at(3)} {
			if _, outcome := f.walk(0x1234, sp, 0, Request{}); outcome != AskMapping {
				t.Errorf("outcome %d, with no sign of a call", outcome)
			}
		}
	})
	run("a doubtful frame pointer goes to user space", func() {
		f.expect(code+noRules, at(0), 0, AskRule)
		f.expect(code+noRules, at(0), at(4)+1, AskRule)
		f.expect(code+noRules, at(0), at(4), AskRule)
		words[0], words[5] = code+usesBP+1, end
		f.expect(code+noRules, at(0), at(4), AskRule)
	})
	run("a frame may lie on another stack, below this one", func() {
		words[51] = end
		f.expect(code+switcher, at(180), at(50), Whole, end)
	})
	run("an unfinished walk says why", func() {
		f.expect(code+asks, at(0), 0, AskRule)
		f.expect(code+ofRuntime, at(0), 0, AskRule) // It has no step.
		f.expect(code+usesBP, at(10), at(0), AskRule)
		f.expect(code+leaf, at(len(words)), 0, Unreadable)
		words[0] = at(7)
		f.expect(code+leaf, at(0), 0, AskMapping)
		unknown := f.code(0)
		words[0] = unknown + 1
		f.expect(code+leaf, at(0), 0, AskTable, unknown+1)
	})
}

func TestDepth(t *testing.T) {
	f := newFixture(t, nil)
	code := madeUpCode(f)
	words, at := f.stack(4)
	for _, c := range []struct {
		frames, limit, want int
		outcome             Outcome
	}{
		{512, 0, 512, Whole}, {513, 0, 512, TooDeep}, {20, 3, 3, Cut}, {20, 21, 20, Whole}, {1500, MaxDepth, MaxDepth, Cut},
	} {
		for i := range words {
			words[i] = code + leaf + 1
		}
		words[c.frames-2] = code + start + 1
		got, outcome := f.walk(code+leaf, at(0), 0, Request{Limit: uint16(c.limit)})
		if len(got) != c.want || outcome != c.outcome || int(f.header.Identity>>DepthShift) != c.want {
			t.Errorf("%+v: got %d frames, outcome %d, identity %#x", c, len(got), outcome, f.header.Identity)
		}
	}
}

func TestAnotherFileAtTheSameAddress(t *testing.T) {
	f := newFixture(t, nil)
	end := madeUpCode(f) + start + 1
	words, at := f.stack(1)
	words[0], words[1] = end, end+1
	var address uint64
	for n := range uint32(20) {
		address = f.code(address, Row{0, rule(bySP, 1+n%2, 0)}, Row{codeSize, ask})
		f.expect(address, at(0), 0, Whole, words[n%2])
	}
}

func TestManyMappings(t *testing.T) {
	f := newFixture(t, nil)
	const pages = 6000
	region := f.mapAt(0, pages*4096, unix.PROT_READ, nil)
	for page := uint64(0); page < pages; page += 2 {
		f.mapAt(region+page*4096, 4096, unix.PROT_READ|unix.PROT_EXEC, nil)
	}
	_, at := f.stack(1)
	for page := uint64(0); page < pages; page += 7 {
		frames, outcome := f.walk(region+page*4096+4095*(page/2%2), at(0), at(0), Request{})
		if executable := page%2 == 0; executable != (outcome == AskRule) || executable != (len(frames) == 1) {
			t.Fatalf("page %d: frames %x, outcome %d", page, frames, outcome)
		}
	}
}

func TestSearchFindsEveryRow(t *testing.T) {
	f := newFixture(t, nil)
	end := madeUpCode(f) + start
	random := rand.New(rand.NewPCG(1, 2))
	rows := []Row{{0, ask}}
	for offset := uint32(5000); offset < codeSize; {
		rows = append(rows, Row{offset, rule(bySP, 1+random.Uint32N(100), 0)})
		switch {
		case offset < 10_000:
			offset++
		case random.IntN(50) == 0:
			offset += 1 + random.Uint32N(9000)
		default:
			offset += 1 + random.Uint32N(300)
		}
	}
	rows = append(rows, Row{codeSize, ask})
	code := f.code(0, rows...)
	words, at := f.stack(1)
	for i := range 100 {
		words[i] = end + 1 + uint64(i)
	}
	f.expect(code+4999, at(0), 0, AskRule)
	for i := 1; i < len(rows)-1 && !t.Failed(); i += 1 + random.IntN(8) {
		f.expect(code+uint64(rows[i].Offset), at(0), 0, Whole, words[rows[i].Rule>>12-1])
		f.expect(code+uint64(rows[i+1].Offset)-1, at(0), 0, Whole, words[rows[i].Rule>>12-1])
	}
}

func TestIdentity(t *testing.T) {
	f := newFixture(t, nil)
	code := madeUpCode(f)
	words, at := f.stack(1)
	// The test program always sends its stack, so a new one arrives twice.
	identify := func(request Request, first, second uint64) (identity uint64, isNew bool) {
		words[0], words[1], words[2] = code+leaf+first, code+leaf+second, code+start+1
		f.sent = 0
		f.walk(code+leaf, at(0), 0, request)
		return f.header.Identity, f.sent == 2
	}
	original, isNew := identify(Request{Probe: 1}, 1, 2)
	if again, resent := identify(Request{Probe: 2}, 1, 2); !isNew || again != original || resent {
		t.Errorf("one stack from two probes: %#x (sent: %v), then %#x (sent: %v)", original, isNew, again, resent)
	}
	if swapped, _ := identify(Request{}, 2, 1); swapped == original {
		t.Error("frames in another order have the same identity")
	}
	if err := f.Resend(); err != nil {
		t.Fatal(err)
	}
	if again, resent := identify(Request{}, 1, 2); again != original || !resent {
		t.Errorf("after Resend: %#x (sent: %v), want %#x sent", again, resent, original)
	}
}

func TestLearntRules(t *testing.T) {
	f := newFixture(t, nil)
	code := madeUpCode(f)
	words, at := f.stack(1)
	words[2] = code + start + 5
	f.expect(code+asks, at(0), 0, AskRule)
	key := f.frames[0].File
	learn := func(offset uint64, n uint32) {
		if err := f.Learn(key, offset, rule(bySP, n, 0)); err != nil {
			t.Fatal(err)
		}
	}
	learn(asks, 3)
	learn(asks+1, 1000)
	f.expect(code+asks+1, at(0), 0, AskRule) // The stack does not bear it out.
	f.expect(code+asks+2, at(0), 0, AskRule)
	for rival := range uint64(learntWays) {
		f.expect(code+asks, at(0), 0, Whole, words[2])
		learn(asks+(rival+1)*learntBuckets, 3)
	}
	f.expect(code+asks, at(0), 0, AskRule)
}
