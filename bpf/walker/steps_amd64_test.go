package walker

//go:generate sh ../include/compile madeup testdata/step.h -no-global-types -output-suffix _test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"sonde/bpf/features"
	"sonde/tests/need"
)

// The words of a script of testdata/step.h.
const scriptFrames, scriptAnchors, scriptBroken, scriptGeneratedBytes = 0, 1, 9, 10

// A madeUpRuntime is a file whose functions at leaf and at huge have the runtime's kinds of rule, and frames of two words.
type madeUpRuntime struct {
	code   uint64
	script []uint64
}

func (f *fixture) addRuntime(runtime Runtime, file RuntimeFile) madeUpRuntime {
	number := uint32(runtime) << 28
	code, key := f.codeWithKey(0, Row{0, ask}, Row{leaf, rule(interpreterBySP, 2, 0) | number}, Row{savesBP, ask},
		Row{huge, rule(byRuntime, 2, 0) | number}, Row{huge + 0x100, ask})
	script, at := f.stack(1)
	file.Runtime, file.Build = runtime, at(0)
	if err := f.AddRuntimeFile(key, file); err != nil {
		f.t.Fatalf("%+v", err)
	}
	return madeUpRuntime{code, script}
}

func (r madeUpRuntime) list(anchors ...uint64) {
	r.script[scriptFrames] = uint64(copy(r.script[scriptAnchors:], anchors))
}

func stackStart() uint64 {
	const field = 28 - 3 // counted from after the command's name
	stat := string(must(os.ReadFile("/proc/self/stat")))
	return must(strconv.ParseUint(strings.Fields(stat[strings.LastIndex(stat, ")")+1:])[field], 10, 64))
}

// withSteps runs a test with loaded steps and with linked ones. reads counts the times that a step's object is read.
func withSteps(t *testing.T, test func(t *testing.T, f *fixture, reads *int)) {
	need.Root(t)
	for name, tailCalls := range map[string]bool{"loaded": true, "linked": false} {
		t.Run(name, func(t *testing.T) {
			if tailCalls && !must(features.New()).Has(features.TailCalls) {
				t.Skip("the kernel has no tail calls from functions")
			}
			f, reads := newFixture(t, nil), 0
			step := Step{Object: func() (*ebpf.CollectionSpec, error) { reads++; return loadMadeup() }}
			if err := f.UseSteps(map[Runtime]Step{1: step, MaxRuntimes - 1: step}, tailCalls); err != nil {
				t.Fatal(err)
			}
			f.loadWalkFrom()
			test(t, f, &reads)
		})
	}
}

func TestListedFramesFollowTheNativeOnesThatRunThem(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		end := madeUpCode(f) + start + 5
		one, other := f.addRuntime(1, RuntimeFile{Interprets: true}), f.addRuntime(MaxRuntimes-1, RuntimeFile{Interprets: true})
		words, at := f.stack(1)
		words[1], words[3], words[5], words[7] = one.code+leaf+2, other.code+leaf+1, one.code+leaf+1, end
		one.list(at(0), at(1), at(6))
		other.list(at(5))
		whole := []uint64{at(0), at(1), words[1], words[3], at(5), words[5], at(6), end}
		f.expect(one.code+leaf, at(0), 0, Whole, whole...)
		if got, outcome := f.walk(one.code+leaf, at(0), 0, Request{Limit: 2}); outcome != Cut || len(got) != 2 || f.frames[1].Runtime != 1 {
			t.Errorf("ustack(2) is %+v, with outcome %d", f.frames, outcome)
		}

		other.script[scriptBroken] = 1
		if f.expect(one.code+leaf, at(0), 0, FramesMissing, whole...); f.header.Runtime != MaxRuntimes-1 {
			t.Errorf("runtime %d is blamed for a broken list", f.header.Runtime)
		}
		other.script[scriptBroken] = 0
		one.list(at(0), at(1), at(6), at(100))
		if f.expect(one.code+leaf, at(0), 0, FramesMissing, whole...); f.header.Runtime != 1 {
			t.Errorf("runtime %d is blamed for a frame without a place", f.header.Runtime)
		}
		if counts := must(f.ListCounts(MaxRuntimes - 1)); counts != (ListCounts{Lists: 3, Broken: 1, Lacking: 1}) {
			t.Errorf("counts: %+v", counts)
		}
	})
}

func TestStepLeavesFramesUpToALimit(t *testing.T) {
	withSteps(t, func(_ *testing.T, f *fixture, _ *int) {
		const maxSteps = 32
		end, inner := madeUpCode(f)+start+5, f.addRuntime(1, RuntimeFile{}).code+huge+1
		words, at := f.stack(1)
		for i := range maxSteps {
			words[2*i+1] = inner
		}
		words[2*maxSteps+1] = end
		f.expect(inner, at(2), 0, Whole, append(slices.Repeat([]uint64{inner}, maxSteps-1), end)...)
		f.expect(inner, at(0), 0, AskRule, slices.Repeat([]uint64{inner}, maxSteps)...)
	})
}

func TestGeneratedCodeIsOfferedToARuntimeOfTheProcess(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		end, generated := madeUpCode(f)+start+5, f.generate(framedCode+"\x90")
		compiler := f.addRuntime(1, RuntimeFile{Compiles: true})
		words, at := f.stack(1)
		words[0], words[3], words[11] = 1, end, end+1
		compiler.script[scriptGeneratedBytes] = 32
		byFramePointer := func() { t.Helper(); f.expect(generated, at(0), at(10), Whole, end+1) }
		byFramePointer() // Nothing says that this process has the runtime.

		if err := f.HintRuntime(1, stackStart(), compiler.code); err != nil {
			t.Fatal(err)
		}
		if f.expect(generated, at(0), at(10), Whole, end); f.frames[0].Runtime != 1 {
			t.Errorf("frames: %+v", f.frames)
		}
		compiler.script[scriptGeneratedBytes] = 0
		byFramePointer()
	})
}

func TestStepIsLoadedWhenItsRuntimeIsFirstSeen(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, reads *int) {
		linked := *reads
		if strings.HasSuffix(t.Name(), "/loaded") && linked != 0 {
			t.Errorf("%d steps were read before any was needed", linked)
		}
		f.calling(ebpf.Kprobe, UserStack)
		f.addRuntime(1, RuntimeFile{Interprets: true})
		interpreter := f.addRuntime(1, RuntimeFile{Interprets: true})
		f.calling(ebpf.PerfEvent, UserStack)
		if want := max(linked, 1); *reads != want {
			t.Errorf("steps were read %d times, want %d", *reads, want)
		}

		// A snapshot has the list, although no walk has come to the interpreter.
		interpreter.list(7, 8)
		if err := f.HintRuntime(1, stackStart(), interpreter.code); err != nil {
			t.Fatal(err)
		}
		must(f.calling(ebpf.RawTracepoint, UserStack).Run(&ebpf.RunOptions{}))
		f.drain()
		if len(f.listed) != 2 || f.listed[1].Address != 8 || !Runtime(1).In(f.start.Asked) || f.start.Broken != 0 {
			t.Errorf("listed %+v for %+v", f.listed, f.start)
		}
	})
}
