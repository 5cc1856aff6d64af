package walker

//go:generate env BPF_TARGETS=amd64 sh ../include/compile madeup testdata/step.h -no-global-types -output-suffix _test

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"sonde/bpf/features"
	"sonde/tests/need"
)

// A madeUpRuntime is a file with the runtime's kinds of rule: at leaf an interpreter's, at usesBP its own code,
// and at huge one for its step. Their frames have two words. The script is that of testdata/step.h.
type madeUpRuntime struct {
	RuntimeFile
	code   uint64
	script []uint64
}

func (f *fixture) addRuntime(runtime Runtime, compiles bool) madeUpRuntime {
	number := uint32(runtime) << 28
	code, key := f.codeWithKey(0, Row{0, ask}, Row{leaf, rule(interpreterBySP, 2, 0) | number}, Row{savesBP, ask},
		Row{usesBP, owned | number}, Row{start, ask}, Row{huge, rule(byRuntime, 2, 0) | number}, Row{huge + 0x100, ask})
	script, at := f.stack(1)
	file := RuntimeFile{Runtime: runtime, Compiles: compiles, Build: at(0)}
	if err := f.AddRuntimeFile(key, file); err != nil {
		f.t.Fatalf("%+v", err)
	}
	return madeUpRuntime{file, code, script}
}

const scriptBroken = 0

// An entry is its kind and the three numbers that the step passes on.
type entry [4]uint64

func anchored(anchor uint64) entry { return entry{uint64(Anchored), anchor} }

func (r madeUpRuntime) list(entries ...entry) {
	r.script[1] = uint64(len(entries))
	for i, e := range entries {
		copy(r.script[2+len(e)*i:], e[:])
	}
}

// outline has a dot for each native frame of the last stack, and the place of each other.
func (f *fixture) outline() (text string) {
	for _, frame := range f.frames {
		if frame.Runtime == 0 {
			frame.Offset = '.'
		}
		text += string(rune(frame.Offset))
	}
	return text
}

func (f *fixture) expectOutline(pc, sp, fp uint64, outcome Outcome, want string) {
	f.t.Helper()
	if _, ended := f.walk(pc, sp, fp, Request{}); ended != outcome || f.outline() != want {
		f.t.Errorf("walked %q to outcome %d, want %q and %d", f.outline(), ended, want, outcome)
	}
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
		one, other := f.addRuntime(1, false), f.addRuntime(MaxRuntimes-1, false)
		words, at := f.stack(1)
		words[1], words[3], words[5], words[7] = one.code+leaf+2, other.code+leaf+1, one.code+leaf+1, end
		one.list(anchored(at(0)), anchored(at(1)), anchored(at(6)))
		other.list(anchored(at(5)))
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
		one.list(anchored(at(0)), anchored(at(1)), anchored(at(6)), anchored(at(100)))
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
		end, inner := madeUpCode(f)+start+5, f.addRuntime(1, false).code+huge+1
		words, at := f.stack(1)
		for i := range maxSteps {
			words[2*i+1] = inner
		}
		words[2*maxSteps+1] = end
		f.expect(inner, at(2), 0, Whole, append(slices.Repeat([]uint64{inner}, maxSteps-1), end)...)
		f.expect(inner, at(0), 0, AskRule, slices.Repeat([]uint64{inner}, maxSteps)...)
	})
}

func TestGroupsAreMatchedFromTheOutermost(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		end, r := madeUpCode(f)+start+5, f.addRuntime(1, false)
		words, at := f.stack(1)
		words[1], words[3], words[5] = r.code+leaf+1, r.code+leaf+1, end
		words[50] = binary.NativeEndian.Uint64([]byte("function"))
		for groups, want := range map[string]string{
			"ab|c|d|": ".ab.c.d.", "|a||": "..a..", "a|b|": "..a.b.", "a|": "...a.", "a|b|c|d|": ".ab.c.d.", "": "....",
		} {
			var entries []entry
			for _, place := range groups {
				if entries = append(entries, entry{uint64(Grouped), 0, at(50), uint64(place)}); place == '|' {
					entries[len(entries)-1] = entry{uint64(GroupEnd)}
				}
			}
			r.list(entries...)
			f.expectOutline(r.code+leaf, at(0), 0, Whole, want)
		}
		if !slices.Equal(f.names, []string{"function"}) {
			t.Errorf("the names sent are %q", f.names)
		}
	})
}

func TestGroupsWithoutACallAndCallsWithoutAGroup(t *testing.T) {
	withSteps(t, func(_ *testing.T, f *fixture, _ *int) {
		end, r := madeUpCode(f)+start+5, f.addRuntime(1, false)
		other := f.code(0, Row{0, ask}, Row{leaf, rule(interpreterBySP, 2, 0)}, Row{savesBP, rule(bySP, 2, 0)}, Row{usesBP, ask})
		loop, reentry, plain := r.code+leaf+1, other+leaf+1, other+savesBP+1
		words, at := f.stack(1)
		for _, c := range []struct {
			flags   uint32
			callers []uint64
			outcome Outcome
			want    string
		}{
			{GroupMayBeIdle, nil, Whole, ".b."},
			{GroupMayBeIdle | GroupDoubtful, []uint64{loop}, Whole, ".a.b."},
			{GroupDoubtful, []uint64{loop, loop}, FramesMissing, "..a.b."},
			{GroupDoubtful, []uint64{reentry, loop, reentry, loop, loop}, Whole, ".a.....b."},
			{GroupDoubtful, []uint64{plain, reentry, loop}, Whole, ".a...b."},
		} {
			for i, caller := range append(c.callers, end) {
				words[2*i+1] = caller
			}
			r.list(entry{uint64(Grouped), 3: 'a'}, entry{uint64(GroupEnd), 3: uint64(c.flags)}, entry{uint64(Grouped), 3: 'b'}, entry{uint64(GroupEnd)})
			f.expectOutline(r.code+leaf, at(0), 0, c.outcome, c.want)
		}
		words[1] = end
		idle := entry{uint64(GroupEnd), 3: uint64(GroupMayBeIdle)}
		r.list(entry{uint64(Grouped), 3: 'a'}, idle, entry{uint64(Grouped), 3: 'b'}, idle)
		f.expectOutline(r.code+leaf, at(0), 0, FramesMissing, ".ab.")
	})
}

func TestAGroupMustLieAboveItsFloor(t *testing.T) {
	withSteps(t, func(_ *testing.T, f *fixture, _ *int) {
		end, r := madeUpCode(f)+start+5, f.addRuntime(1, false)
		words, at := f.stack(1)
		words[1], words[3] = r.code+leaf+1, end
		frame, above := entry{uint64(Grouped), 3: 'a'}, func(word int) entry { return entry{uint64(GroupEnd), at(word)} }
		r.list(frame, above(0), frame, above(2))
		f.expectOutline(r.code+leaf, at(0), 0, Whole, ".a.a.")
		r.list(frame, above(0), frame, above(0), frame, above(2))
		f.expectOutline(r.code+leaf, at(0), 0, Whole, ".aa.a.")
		r.list(frame, above(2), frame, above(2))
		f.expectOutline(r.code+leaf, at(0), 0, FramesMissing, ".a.a.")
	})
}

func TestSegmentsTakeThePlaceOfNativeFrames(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		code, generated, r := madeUpCode(f), f.generate(framedCode+"\x90"), f.addRuntime(1, true)
		words, at := f.stack(1)
		words[0], words[11], words[21], words[31] = 1, code+start+5, r.code+usesBP+1, code+start+5
		segments := []entry{
			{uint64(Segment), at(0), at(1)}, {uint64(InSegment), 3: 'a'}, {uint64(InSegment), 3: 'b'}, {uint64(SegmentEnd), code + usesBP + 1, at(15), at(20)},
			{uint64(Segment), at(21), at(23)}, {uint64(InSegment), 3: 'c'}, {uint64(SegmentEnd), code + leaf + 1, at(31), 0},
		}
		r.list(segments...)
		f.expectOutline(generated, at(0), at(10), Whole, "..") // Nothing says that this process has the runtime.
		if err := f.HintRuntime(1, stackStart(), r.code); err != nil {
			t.Fatal(err)
		}
		f.expectOutline(generated, at(0), at(10), Whole, "ab.c..")
		f.expectOutline(generated, at(2), at(10), FramesMissing, "..")
		r.list(segments[:6]...)
		f.expectOutline(generated, at(0), at(10), FramesMissing, "ab.c")

		words[3] = code + start + 5
		r.list(entry{uint64(CodeRule), generated, generated + 1, 32}, entry{uint64(Grouped), 3: 'a'}, entry{uint64(GroupEnd)})
		f.expectOutline(generated, at(0), 0, Whole, ".a.")

		// Each of these has the right size only in the rule that should count.
		for _, rules := range [][]entry{
			{{uint64(CodeRule), generated, generated + 1, 32}, {uint64(CodeRule), generated + 1, generated + 2, 8}, {uint64(CodeRule), generated, generated + 2, 16}},
			{{uint64(CodeRule), generated + 1, generated + 2, 8}, {uint64(CodeRule), generated, generated + 2, 32}},
		} {
			r.list(append(rules, entry{uint64(Grouped), 3: 'a'}, entry{uint64(GroupEnd)})...)
			f.expectOutline(generated, at(0), 0, Whole, ".a.")
		}
	})
}

func TestCalledCodeEndsAtItsCallersReturnAddress(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		code, generated, r := madeUpCode(f), f.generate("\x90"), f.addRuntime(1, true)
		// The caller keeps a frame pointer, and the address after its call is followed by one that no call ends at.
		caller := f.generate(framedCode+"\xff\xd0\x90") - 1
		if err := f.HintRuntime(1, stackStart(), r.code); err != nil {
			t.Fatal(err)
		}
		r.list(entry{uint64(CalledCode), generated, caller, caller + 2})
		words, at := f.stack(1)
		words[21] = code + start + 5

		// As a caller, the frame is too large for the first return address to be its own.
		words[1], words[3], words[5], words[7], words[8], words[9] = generated+1, caller, caller+1, code+start+5, at(20), caller
		if got, outcome := f.walk(code+leaf, at(1), 0, Request{}); outcome != Whole || !slices.Equal(got, []uint64{code + leaf, 0, caller, words[21]}) ||
			f.frames[1].Entry() != CalledCode || f.frames[1].Runtime != 1 {
			t.Errorf("walked %+v to outcome %d", f.frames, outcome)
		}
		// At its first instruction it has saved nothing.
		if got, outcome := f.walk(generated, at(3), at(20), Request{}); outcome != Whole || !slices.Equal(got, []uint64{0, caller, words[21]}) {
			t.Errorf("walked %x to outcome %d", got, outcome)
		}
		if f.walk(generated, at(30), 0, Request{}); len(f.frames) != 1 || f.frames[0].Address != generated {
			t.Errorf("a frame with no such end gives %+v", f.frames)
		}
	})
}

func TestRuntimeIsAskedAgainAfterAPart(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		const partEnd = 100
		code, generated, r := madeUpCode(f), f.generate(framedCode+"\x90"), f.addRuntime(1, true)
		if err := f.HintRuntime(1, stackStart(), r.code); err != nil {
			t.Fatal(err)
		}
		words, at := f.stack(1)
		words[10] = generated
		r.list(entry{uint64(Segment), at(0), at(1)}, entry{uint64(InSegment), 3: 'a'}, entry{partEnd, code + leaf + 1, at(10)},
			entry{uint64(Segment), at(11), at(12)}, entry{uint64(InSegment), 3: 'b'}, entry{partEnd, code + start + 5, at(20)})
		f.expectOutline(generated, at(0), 0, Whole, "a.b.")
	})
}

func TestEmulatedStepAgreesWithTheKernel(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, _ *int) {
		r := f.addRuntime(1, false)
		words, at := f.stack(1)
		words[0] = binary.NativeEndian.Uint64([]byte("function"))
		r.list(anchored(7), entry{uint64(Grouped), 0, at(0), 5}, entry{uint64(GroupEnd)}, entry{uint64(Segment), 8, 9}, entry{uint64(SegmentEnd), 1, 2, 3})
		if err := f.HintRuntime(1, stackStart(), r.code); err != nil {
			t.Fatal(err)
		}
		must(f.calling(ebpf.RawTracepoint, UserStack).Run(&ebpf.RunOptions{}))
		f.drain()
		self := must(os.Open("/proc/self/mem"))
		defer self.Close()
		entries, whole, err := f.NewEmulator(f.Runtime).ListFrames(r.RuntimeFile, StoppedThread{Read: func(address uint64, buffer []byte) bool {
			_, err := self.ReadAt(buffer, int64(address))
			return err == nil
		}}, 10)
		if err != nil || !whole || len(entries) != 5 || !slices.Equal(entries, f.listed) || !slices.Equal(f.names, []string{"function", "function"}) {
			t.Errorf("got %+v, %v, %v and the names %q, want %+v", entries, whole, err, f.names, f.listed)
		}
	})
}

func TestStepIsLoadedWhenItsRuntimeIsFirstSeen(t *testing.T) {
	withSteps(t, func(t *testing.T, f *fixture, reads *int) {
		linked := *reads
		if strings.HasSuffix(t.Name(), "/loaded") && linked != 0 {
			t.Errorf("%d steps were read before any was needed", linked)
		}
		f.calling(ebpf.Kprobe, UserStack)
		f.addRuntime(1, false)
		interpreter := f.addRuntime(1, false)
		f.calling(ebpf.PerfEvent, UserStack)
		if want := max(linked, 1); *reads != want {
			t.Errorf("steps were read %d times, want %d", *reads, want)
		}

		// A snapshot has the list, although no walk has come to the interpreter.
		interpreter.list(anchored(7), anchored(8))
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
