package walker

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

func (f *fixture) calling(kind ebpf.ProgramType, functions ...string) *ebpf.Program {
	f.t.Helper()
	instructions := asm.Instructions{asm.Mov.Reg(asm.R6, asm.R1)}
	for _, function := range functions {
		instructions = append(instructions,
			asm.Mov.Reg(asm.R1, asm.R6),
			asm.LoadImm(asm.R2, int64(Request{Probe: 7, Context: UserRegisters}.Encode()), asm.DWord))
		if function == UserSymbol {
			instructions = append(instructions, asm.Mov.Imm(asm.R1, 4096))
		}
		instructions = append(instructions, asm.Call.Label(function))
	}
	program, err := f.loader.Load(&ebpf.ProgramSpec{Type: kind, License: "GPL", Instructions: append(instructions, asm.Return())})
	if refusal := (*ebpf.VerifierError)(nil); errors.As(err, &refusal) {
		f.t.Fatalf("%-40v", refusal)
	} else if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { program.Close() })
	return program
}

func TestEveryModeLoads(t *testing.T) {
	for _, mode := range []Mode{Auto, User, FramePointers} {
		f := newFixture(t, func(o *Options) { o.Mode = mode })
		f.loader.Options.LogLevel = ebpf.LogLevelStats
		for _, kind := range []ebpf.ProgramType{ebpf.Kprobe, ebpf.PerfEvent} {
			t.Log(f.calling(kind, UserStack, KernelStack, UserSymbol, ProcessID, ThreadID).VerifierLog)
		}
		bare := f.settings
		bare.HaveTypes, bare.PidNsInode = false, 1
		if err := f.publish(bare); err != nil {
			t.Fatal(err)
		}
		f.calling(ebpf.Kprobe, UserStack, KernelStack, UserSymbol, ProcessID)
	}
}

func TestSnapshotOfOwnSystemCall(t *testing.T) {
	for _, fallback := range []bool{false, true} {
		f := newFixture(t, func(o *Options) { o.TaskRegisters = o.TaskRegisters && !fallback })
		must(f.calling(ebpf.RawTracepoint, UserStack).Run(&ebpf.RunOptions{}))
		f.drain()
		self := must(os.Open("/proc/self/exe"))
		defer self.Close()
		if f.header.Outcome != AskTable || f.header.Identity&Provisional == 0 || int(f.header.Pid) != os.Getpid() || f.header.Probe != 7 {
			t.Errorf("header: %+v", f.header)
		}
		if len(f.frames) != 1 || f.frames[0].File != must(f.FileKey(self)) || f.frames[0].Address != f.start.Pc {
			t.Errorf("frames: %+v", f.frames)
		}
		if f.start.KnownRegisters == 0 || !slices.Contains(f.start.Registers[:], f.start.Sp) || f.memory[f.start.Sp-128] == nil {
			t.Errorf("registers %+v, with %d pieces of memory", f.start, len(f.memory))
		}
	}
}

func TestFullBufferIsCounted(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.MaxSnapshotBytes = 8 << 10 })
	program := f.calling(ebpf.RawTracepoint, UserStack)
	const events = 3000
	for range events {
		must(program.Run(&ebpf.RunOptions{}))
	}
	counts := must(f.Counts())
	if counts[AskTable] == 0 || counts[NoRoom] == 0 || counts[AskTable]+counts[NoRoom] != events {
		t.Errorf("counts: %v", counts)
	}
	if used := f.reader.ring.Pending(); used > 9<<20/16 {
		t.Errorf("one process holds %d bytes of the buffer, more than its share", used)
	}
	f.drain()
	if f.header.Outcome != NoRoom || len(f.frames) != 1 || f.sent != int(counts[AskTable])+1 {
		t.Errorf("after %d records: %+v", f.sent, f.header)
	}
}
