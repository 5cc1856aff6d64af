package stepping

import (
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/arch/x86/x86asm"
	"golang.org/x/sys/unix"

	"sonde/tests/fixture"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

// Run steps through each case in a test of its own.
func Run(t *testing.T, cases map[string]Case) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &stepper{t: t, Case: c, threads: map[int]*thread{}, tables: map[string]*cfi.Table{}, seen: map[uint64]bool{}}
			s.learnt, s.walker.Learn = map[uint64]cfi.Compact{}, func(frame unwind.Frame, rule cfi.Compact) { s.learnt[frame.Place()] = rule }
			s.run(fixture.Program(t, c.Build))
			if t.Logf("%d instructions, %d rules learnt", s.steps, len(s.learnt)); !s.reached {
				t.Errorf("no stack held %s", c.Reaches)
			}
			if len(s.learnt) < c.Learns {
				t.Errorf("fewer than %d rules were learnt", c.Learns)
			}
		})
	}
}

type stepper struct {
	Case
	t       *testing.T
	walker  unwind.Walker
	threads map[int]*thread
	tables  map[string]*cfi.Table
	wanted  [][2]uint64 // the addresses of the functions in reaches
	reached bool
	steps   int
	seen    map[uint64]bool // places already reported or excused
	learnt  map[uint64]cfi.Compact
}

type thread struct {
	*liveProcess
	frames []unwind.Frame // at the previous instruction; nil if nothing follows from it
	inst   x86asm.Inst
}

func (s *stepper) run(program string) {
	runtime.LockOSThread() // for good: the tracees die with this thread
	command := exec.Command(program)
	command.Env = append([]string{}, s.Env...) // nil would pass on the test's own
	command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = command.Process.Release() }()
	pid, stepping := command.Process.Pid, s.FromStart
	holding, held := s.HoldsFirstThread, 0
	for first := true; ; first = false {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		if err != nil {
			s.t.Fatal(err)
		}
		if !status.Stopped() {
			if tid != pid {
				continue
			}
			if status != 0 {
				s.t.Errorf("the program ended with status %#x", status)
			}
			return
		}
		signal := status.StopSignal()
		if first {
			_ = unix.PtraceSetOptions(tid, unix.PTRACE_O_EXITKILL|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACEVFORK)
		}
		if holding && held == 0 && tid != pid {
			held = tid
		} else if holding && held == 0 && status.TrapCause() == unix.PTRACE_EVENT_CLONE {
			child, _ := unix.PtraceGetEventMsg(tid)
			held = int(child)
		}
		if tid == held {
			continue
		}
		stepping = stepping || signal == unix.SIGUSR2
		if signal == unix.SIGTRAP || signal == unix.SIGSTOP || signal == unix.SIGUSR2 {
			signal = 0
		}
		request := unix.PTRACE_CONT
		if stepping {
			request = unix.PTRACE_SINGLESTEP
			s.check(tid, signal != 0)
		}
		// This fails only if another thread has just ended the process.
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, uintptr(signal), 0, 0)
	}
}

func (s *stepper) check(tid int, signalled bool) {
	var r unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &r) != nil {
		return // another thread has ended the process
	}
	th := s.threads[tid]
	if th == nil {
		th = &thread{liveProcess: newLiveProcess(s.t, tid, s.tables, s.Rules)}
		s.threads[tid] = th
	}
	if clear(th.pages); th.inst.Op == x86asm.SYSCALL {
		th.readMappings()
	}
	rule, known := s.learnt[r.Rip]
	registers := registersOf(&r)
	if s.SavedSP != nil {
		registers.SavedSP = s.SavedSP(th, r.Fs_base)
	}
	frames, outcome := s.walker.Walk(nil, registers, th, 512)
	if unix.PtraceGetRegs(tid, &r) != nil {
		return
	}
	s.steps++
	s.reached = s.reached || outcome == unwind.Whole && s.holdsWanted(th, frames)
	switch {
	case s.seen[r.Rip]:
	case outcome != unwind.Whole:
		if s.seen[r.Rip] = true; !matches(s.Rewrites, th.spell(frames)) {
			s.t.Errorf("[%v] %s", outcome, th.spell(frames))
		}
	case th.frames != nil && !th.leadsTo(frames, s.Subroutines):
		s.seen[r.Rip] = true
		if !matches(s.Switches, th.spell(th.frames[:1])) && !matches(s.Switches, th.spell(frames[:1])) {
			s.t.Errorf("%v led from %s\nto %s", th.inst, th.spell(th.frames), th.spell(frames))
		}
	}
	if known && outcome == unwind.Whole && !s.seen[r.Rip] {
		s.checkLearnt(th, frames, rule, &r)
	}
	var code [x86.MaxLen]byte
	n, _ := th.memory.ReadAt(code[:], int64(r.Rip)) // A mapping may end sooner.
	th.inst, _ = x86.Decode(code[:n])
	if th.frames = frames; signalled || outcome != unwind.Whole || th.inst.Op == x86asm.SYSCALL && r.Rax == unix.SYS_RT_SIGRETURN {
		th.frames = nil
	}
}

// checkLearnt follows a rule that was learnt on an earlier visit, as the kernel would.
func (s *stepper) checkLearnt(th *thread, frames []unwind.Frame, rule cfi.Compact, r *unix.PtraceRegs) {
	if rule.Kind() == cfi.FramePointer {
		rule = cfi.Pack(cfi.BP, 2, 2)
	}
	cfa := map[cfi.Kind]uint64{cfi.SP: r.Rsp, cfi.BP: r.Rbp}[rule.Kind()] + x86.WordSize*uint64(rule>>12)
	rbp := r.Rbp
	if saved := uint64(uint8(rule >> 4)); saved != 0 {
		rbp, _ = th.Word(cfa - x86.WordSize*saved)
	}
	pc, _ := th.Word(cfa - x86.WordSize)
	// One step leaves the walker with the caller's registers.
	s.walker.Walk(nil, registersOf(r), th, 1)
	want := s.walker.Registers()
	if wantRBP, known := want.Get(x86.RBP); want.Values[x86.RIP] != pc || want.Values[x86.RSP] != cfa || known && wantRBP != rbp {
		s.seen[r.Rip] = true
		s.t.Errorf("the learnt rule %#x gives pc %#x, rsp %#x and rbp %#x in %s", rule, pc, cfa, rbp, th.spell(frames))
	}
}

func registersOf(r *unix.PtraceRegs) unwind.Registers {
	return unwind.RegistersOf([]uint64{
		r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip,
	})
}

func matches(pattern, text string) bool {
	return pattern != "" && regexp.MustCompile(pattern).MatchString(text)
}

// leadsTo reports whether the thread's last instruction explains its new stack.
func (th *thread) leadsTo(frames []unwind.Frame, subroutines bool) bool {
	same := func(a, b []unwind.Frame) bool {
		return slices.EqualFunc(a, b, func(a, b unwind.Frame) bool { return a.Address == b.Address })
	}
	switch before := th.frames; {
	case subroutines && th.Locate(before[0].Address).Table == nil && th.Locate(frames[0].Address).Table == nil:
		return same(frames[1:], before[1:])
	case th.inst.Op == x86asm.CALL && frames[0] != before[0]:
		return same(frames[1:], append([]unwind.Frame{{Address: before[0].Address + uint64(th.inst.Len)}}, before[1:]...))
	case th.inst.Op == x86asm.RET && frames[0] != before[0]:
		return same(frames, before[1:])
	default:
		return same(frames[1:], before[1:])
	}
}

func (s *stepper) holdsWanted(th *thread, frames []unwind.Frame) bool {
	if s.wanted == nil {
		for name := range strings.FieldsSeq(s.Reaches) {
			s.wanted = append(s.wanted, th.extent(name))
		}
	}
	rest := s.wanted
	for _, frame := range frames {
		if len(rest) > 0 && frame.Place() >= rest[0][0] && frame.Place() < rest[0][1] {
			rest = rest[1:]
		}
	}
	return len(rest) == 0
}

// extent returns where a function starts and ends in the process.
func (th *thread) extent(name string) [2]uint64 {
	for _, m := range th.mappings {
		if m.table == nil {
			continue
		}
		if symbols, _ := m.table.File().Lookup(name); len(symbols) > 0 {
			offset, _ := m.table.File().Offset(symbols[0].Address)
			start := offset - m.offset + m.start
			return [2]uint64{start, start + max(symbols[0].Size, 64)}
		}
	}
	th.t.Fatalf("no function %s", name)
	return [2]uint64{}
}
