package features

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	probe "github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/loader"
)

// testFunction is one that the kernel has for trying out fentry.
const testFunction = "bpf_fentry_test1"

// A Trial is the test of one feature.
type Trial struct {
	Feature Feature
	Summary string
	run     func() error
}

// Trials lists every feature.
func Trials() []Trial {
	return []Trial{
		{Kprobes, "kprobe and kretprobe", eventSource("kprobe")},
		{Uprobes, "uprobe, uretprobe and usdt", eventSource("uprobe")},
		{Fentry, "fentry and fexit", fentry},
		{Iterators, "iter", tracing(ebpf.AttachTraceIter, "task")},
		{KprobeMulti, "many kprobes in one link", probe.HaveBPFLinkKprobeMulti},
		{KprobeSession, "a kprobe and its kretprobe in one link", probe.HaveBPFLinkKprobeSession},
		{UprobeMulti, "many uprobes in one link", uprobeMulti},
		{Uretprobes, "a faster return probe for the C library's allocator", harmlessUretprobes},
		{SleepableUprobes, "a tail call can wait for a probe in its caller", sleepableUprobes},
		{EmulatedUprobes, "a uprobe goes on a nearby instruction that costs less", emulatedUprobes},
		{EmulatedCalls, "which may be a call", withoutShadowStacks},
		{ThreadMemory, "a threads probe can read its thread's memory", threadMemory},
		{Cookies, "one program for many attach points", helper(asm.FnGetAttachCookie)},
		{FuncIP, "the address of the probed function", helper(asm.FnGetFuncIp)},
		{Loop, "loops that the verifier checks once", helper(asm.FnLoop)},
		{ForEachKey, "loops over a map", helper(asm.FnForEachMapElem)},
		{TAIClock, "nsecs(tai)", helper(asm.FnKtimeGetTaiNs)},
		{TaskRegisters, "user registers without kernel types", helper(asm.FnTaskPtRegs)},
		{AtomicFetch, "atomic exchange and fetch-and-add", atomicFetch},
		{LargeKeys, "map keys of over 512 bytes", largeKeys},
		{GrowingMaps, "maps that take memory as they fill", growingMaps},
		{SmallFrames, "BPF stack frames in steps of 16 bytes, not 32", smallFrames},
		{TailCalls, "the code for a runtime's frames is loaded only if it is needed", tailCalls},
		{Fanotify, "the command of -c can wait at each file that it loads", permissionEvents},
	}
}

func eventSource(name string) func() error {
	return func() error {
		_, err := os.Stat("/sys/bus/event_source/devices/" + name)
		return err
	}
}

func helper(function asm.BuiltinFunc) func() error {
	return func() error {
		if function == asm.FnGetFuncIp || function == asm.FnGetAttachCookie {
			return probe.HaveProgramHelper(ebpf.Kprobe, function)
		}
		return probe.HaveProgramHelper(ebpf.RawTracepoint, function)
	}
}

// load loads the body, followed by "return 0".
func load(spec ebpf.ProgramSpec, body ...asm.Instruction) (*ebpf.Program, error) {
	spec.Name, spec.License = "sonde_trial", "GPL"
	spec.Instructions = append(body, asm.Mov.Imm(asm.R0, 0), asm.Return())
	return loader.NewProgram(&spec, ebpf.ProgramOptions{LogDisabled: true})
}

func loads(spec ebpf.ProgramSpec, body ...asm.Instruction) error {
	program, err := load(spec, body...)
	if err != nil {
		return err
	}
	return program.Close()
}

func tracing(attach ebpf.AttachType, target string) func() error {
	return func() error { return loads(ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: attach, AttachTo: target}) }
}

// fentry attaches too on arm64, whose kernels loaded such programs for years before they could run them.
func fentry() error {
	program, err := load(ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceFEntry, AttachTo: testFunction})
	if err != nil {
		return err
	}
	defer program.Close()
	if runtime.GOARCH != "arm64" {
		return nil
	}
	attached, err := link.AttachTracing(link.TracingOptions{Program: program})
	if err != nil {
		return err
	}
	return attached.Close()
}

// uprobeMulti also wants the link's pid filter to cover a whole process, not one thread.
// The kernel commit that made it so (46ba0e49b642) also began to refuse a negative pid.
func uprobeMulti() error {
	if err := probe.HaveBPFLinkUprobeMulti(); err != nil {
		return err
	}
	program, err := load(ebpf.ProgramSpec{Type: ebpf.Kprobe, AttachType: ebpf.AttachTraceUprobeMulti})
	if err != nil {
		return err
	}
	defer program.Close()
	folder, err := link.OpenExecutable("/")
	if err != nil {
		return err
	}
	_, err = folder.UprobeMulti(nil, program, &link.UprobeMultiOptions{Addresses: []uint64{1}, PID: math.MaxUint32})
	if errors.Is(err, unix.EINVAL) {
		return nil
	}
	return ebpf.ErrNotSupported
}

func sleepableUprobes() error {
	return loads(ebpf.ProgramSpec{Type: ebpf.Kprobe, Flags: unix.BPF_F_SLEEPABLE})
}

// emulatedUprobes needs cookies, since each function's registers are corrected by amounts of its own.
func emulatedUprobes() error {
	if runtime.GOARCH != "amd64" {
		return ebpf.ErrNotSupported
	}
	return helper(asm.FnGetAttachCookie)()
}

// withoutShadowStacks fails where a process may have one. When the kernel makes a call in its place, it may leave that out of step.
func withoutShadowStacks() error {
	const firstCPUBytes = 8 << 10
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, firstCPUBytes))
	if bytes.Contains(text, []byte("user_shstk")) {
		return ebpf.ErrNotSupported
	}
	return err
}

// threadMemory has an iterator that may sleep read no bytes of its task.
func threadMemory() error {
	const taskInContext, toEnd = 8, 6
	return loads(ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceIter, AttachTo: "task", Flags: unix.BPF_F_SLEEPABLE},
		asm.LoadMem(asm.R4, asm.R1, taskInContext, asm.DWord), asm.Instruction{OpCode: asm.JEq.Op(asm.ImmSource), Dst: asm.R4, Offset: toEnd},
		asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -8), asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R3, 0), asm.Mov.Imm(asm.R5, 0),
		asm.FnCopyFromUserTask.Call())
}

func atomicFetch() error {
	fetch := asm.FetchAdd.Mem(asm.RFP, asm.R1, asm.DWord, -8)
	fetch.Constant = unix.BPF_ADD | unix.BPF_FETCH // cilium/ebpf does not encode the operation itself.
	compiled, err := isCompiled(asm.Mov.Imm(asm.R1, 0), asm.StoreMem(asm.RFP, -8, asm.R1, asm.DWord), fetch)
	if err != nil || compiled {
		return err
	}
	// Until Linux 5.18, arm64 leaves a whole program to the interpreter for it.
	if othersAre, _ := isCompiled(); othersAre {
		return ebpf.ErrNotSupported
	}
	return nil
}

func isCompiled(body ...asm.Instruction) (bool, error) {
	program, err := load(ebpf.ProgramSpec{Type: ebpf.RawTracepoint}, body...)
	if err != nil {
		return false, err
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return false, err
	}
	size, _ := info.JitedSize() // It fails if there is none.
	return size > 0, nil
}

func largeKeys() error {
	hash, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 1024, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return err
	}
	return hash.Close()
}

// growingMaps asks with a perf_event program, which a kernel whose allocator is unsafe
// there refuses. Other kinds it accepts, with a warning in its log.
func growingMaps() error {
	hash, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: 1, Flags: unix.BPF_F_NO_PREALLOC})
	if err != nil {
		return err
	}
	defer hash.Close()
	return loads(ebpf.ProgramSpec{Type: ebpf.PerfEvent}, asm.LoadMapPtr(asm.R1, hash.FD()))
}

// permissionEvents asks to mark nothing. The kernel objects to events that it lacks before it looks for the file.
func permissionEvents() error {
	group, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(group)
	if err := unix.FanotifyMark(group, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, -1, ""); !errors.Is(err, unix.EBADF) {
		return ebpf.ErrNotSupported
	}
	return nil
}

// smallFrames calls a function from a frame that leaves it 16 bytes of the stack.
func smallFrames() error {
	return loads(ebpf.ProgramSpec{Type: ebpf.RawTracepoint},
		asm.StoreImm(asm.RFP, 16-loader.MaxStackBytes, 0, asm.Word), asm.Call.Label("callee"), asm.Return(),
		asm.StoreImm(asm.RFP, -16, 0, asm.Word).WithSymbol("callee"))
}

// tailCalls makes one from a function, which takes a compiler that has been taught to.
func tailCalls() error {
	programs, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return err
	}
	defer programs.Close()
	// The kernel allows it only in a program whose functions have types.
	program, err := loader.New().Load(&ebpf.ProgramSpec{Name: "sonde_trial", Type: ebpf.RawTracepoint, License: "GPL", Instructions: asm.Instructions{
		asm.Call.Label("callee"), asm.Return(),
		asm.LoadMapPtr(asm.R2, programs.FD()).WithSymbol("callee"), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(), asm.Mov.Imm(asm.R0, 0), asm.Return(),
	}})
	if err != nil {
		return err
	}
	return program.Close()
}

// MayCall reports whether programs of a type may call the kernel function with this BTF id.
// The trial passes no arguments, so the verifier may well refuse it for another reason.
func MayCall(kind ebpf.ProgramType, function btf.TypeID) bool {
	spec := &ebpf.ProgramSpec{Type: kind, License: "GPL", Instructions: asm.Instructions{
		{OpCode: asm.OpCode(asm.JumpClass).SetJumpOp(asm.Call), Src: asm.PseudoKfuncCall, Constant: int64(function)},
		asm.Mov.Imm(asm.R0, 0),
		asm.Return(),
	}}
	if kind == ebpf.Tracing {
		spec.AttachType, spec.AttachTo = ebpf.AttachTraceFEntry, testFunction
	}
	program, err := loader.NewProgram(spec, ebpf.ProgramOptions{})
	var refusal *ebpf.VerifierError
	if !errors.As(err, &refusal) {
		return err == nil && program.Close() == nil
	}
	// Only a call that is allowed gets as far as a complaint about an argument.
	log := strings.Join(refusal.Log, "\n")
	return !strings.Contains(log, "not allowed") && regexp.MustCompile(`(?m)^(arg#\d|R[1-5] |Possibly NULL)`).MatchString(log)
}
