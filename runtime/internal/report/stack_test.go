package report

import (
	"math/rand/v2"
	"testing"
)

func TestEachModeAsText(t *testing.T) {
	frames := []*Frame{
		{
			Line: Line{"leaf", "a.c", 9}, Inlined: []Line{{"helper", "a.h", 5}},
			Mapping: Mapping{"/bin/app", "ab12"}, Address: 0x5010, FileOffset: 0x10, Offset: 4,
		},
		{Kind: Interpreted, Line: Line{"handle", "app.py", 7}},
		{Mapping: Mapping{Path: "/lib/x.so"}, Address: 0x7024, FileOffset: 0x24, Start: 0x20},
	}
	for mode, want := range map[Mode]string{
		BpftraceMode: "\n[inlined] helper@a.h:5\nleaf+4@a.c:9\nhandle@app.py:7\n0x7024\n[truncated: why]\n",
		NamesMode:    "\n[inlined] helper@a.h:5\nleaf@a.c:9\nhandle@app.py:7\n[x.so+0x20]\n[truncated: why]\n",
		PerfMode:     "\n\t5010 helper (inlined)\n\t5010 leaf+4 (/bin/app)\n\t0 handle (app.py:7)\n\t7024 0x7024 (/lib/x.so)\n\t[truncated: why]\n",
		RawMode:      "\n5010\nhandle@app.py:7\n7024\n[truncated: why]\n",
		BuildIDMode:  "\nab12 0x10\nhandle@app.py:7\n0x7024\n[truncated: why]\n",
	} {
		if got := (Style{Compact: true}).AppendStack(nil, &Stack{frames, "why", mode}); string(got) != want {
			t.Errorf("%s: got %q, want %q", mode, got, want)
		}
	}
}

// A user must never see two rows that should have been one, or one that stands for two.
func TestStacksAreEqualJustWhenTheyReadAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	line := func(function string) Line { return Line{function, pick("", "a.c"), random.IntN(2)} }
	for _, mode := range []Mode{BpftraceMode, NamesMode, PerfMode, RawMode, BuildIDMode} {
		hashes, texts := map[string]uint64{}, map[uint64]string{}
		for range 20000 {
			frame := &Frame{
				Line: line(pick("", "f", "g")), Mapping: Mapping{pick("", "/a/x", "/b/x"), pick("", "ab")},
				Address: random.Uint64N(2), FileOffset: random.Uint64N(2), Offset: random.Uint64N(2), Start: random.Uint64N(2),
			}
			switch random.IntN(4) {
			case 0:
				frame.Inlined = []Line{line(pick("f", "g"))}
			case 1:
				frame = &Frame{Kind: Interpreted, Line: Line{pick("f", "g"), "a.c", random.IntN(2)}}
			}
			stack := &Stack{[]*Frame{frame}, pick("", "why"), mode}
			text, hash := string(Style{}.AppendStack(nil, stack)), stack.Hash()
			if other, seen := texts[hash]; seen && other != text {
				t.Fatalf("%s: %q equals %q", mode, text, other)
			}
			if other, seen := hashes[text]; seen && other != hash {
				t.Fatalf("%s: two values read as %q", mode, text)
			}
			hashes[text], texts[hash] = hash, text
		}
	}
}

func TestRepeatedStackIsNotSpelledAgain(t *testing.T) {
	var r Renderer
	// Spelling this frame allocates.
	stack := &Stack{Frames: []*Frame{{Mapping: Mapping{Path: "/lib/x.so"}, Start: 0x20}}, Mode: NamesMode}
	text := r.Append(nil, stack, Style{})
	if n := testing.AllocsPerRun(10, func() { text = r.Append(text[:0], stack, Style{}) }); n != 0 {
		t.Errorf("%v allocations for %q", n, text)
	}
}
