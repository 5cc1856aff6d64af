package unwind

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
)

// These tests run real programs one instruction at a time. At each, the stack
// must be whole, and must follow from the one before: a call adds its return
// address, a return removes it, and nothing else changes the callers.

type steppingCase struct {
	build string
	// fromStart steps from the first instruction, not from the program's SIGUSR2 on.
	fromStart bool
	// switches matches the functions in which the callers may change otherwise.
	switches string
	// rewrites matches functions that are caught halfway through changing return
	// addresses or a signal's context. Only under them may a stack not be whole.
	rewrites string
	// reaches are functions that some stack must hold together, innermost first.
	reaches string
	// learns is the least number of rules to be had from reading code.
	learns int
}

const (
	gcc          = "gcc -O2 -o program "
	goBuild      = " build -o program"
	goSources    = "cp $SRC/go/* .; echo module program >go.mod; "
	contexts     = `context|longjmp`
	goSwitches   = `^(runtime\.(mcall|morestack|clone|goexit|mstart|gogo|jmpdefer)|gogo|crosscall(1|_amd64)|_*clone)`
	withoutRules = "-fno-asynchronous-unwind-tables "
)

var steppingCases = map[string]steppingCase{
	"dynamic, lazy binding":   {build: gcc + "$SRC/shapes.c -Wl,-z,lazy", fromStart: true, switches: `ld-linux|^_dl_|^_rtld`, reaches: "compare main"},
	"static":                  {build: gcc + "$SRC/shapes.c -static", fromStart: true, reaches: "use variable realigned main _start"},
	"lld":                     {build: gcc + "$SRC/shapes.c -fuse-ld=lld -Wl,-z,lazy", reaches: "compare main"},
	"debug_frame":             {build: gcc + "$SRC/shapes.c -g " + withoutRules, reaches: "use variable realigned main"},
	"no rules":                {build: gcc + "$SRC/shapes.c " + withoutRules, reaches: "use variable realigned main"},
	"glibc, its rules hidden": {build: gcc + "$SRC/library.c -static -Wl,--no-eh-frame-hdr; objcopy --rename-section .eh_frame=.hidden program", reaches: "malloc regcomp main _start", learns: 1000},
	"frame pointers":          {build: gcc + "$SRC/shapes.c -DPLAIN -O0 " + withoutRules, reaches: "use variable main"},
	"assembly":                {build: gcc + "$SRC/arithmetic.c -l:libgmp.so.10 -Wl,-z,now", reaches: "__gmpz_mul main"},
	"generated code":          {build: gcc + "$SRC/generated.c -l:libpcre2-8.so.0 -Wl,-z,now", reaches: "pcre2_jit_match_8 main"},
	"signals":                 {build: gcc + "$SRC/signals.c -Wl,-z,now", switches: contexts, reaches: "nested outer interrupted main"},
	"threads":                 {build: gcc + "$SRC/threads.c -static", reaches: "work start_thread"},
	"coroutines":              {build: gcc + "$SRC/coroutines.c -Wl,-z,now", switches: contexts, reaches: "yield coroutine"},
	"exceptions":              {build: "g++ -O2 -o program $SRC/exceptions.cc -static", switches: `^(_Unwind_R|uw_install)`, rewrites: `^(_Unwind_R|uw_install)`, reaches: "__cxa_throw main"},
	"musl, signals":           {build: "musl-" + gcc + "$SRC/signals.c -static", fromStart: true, switches: contexts + `|^_start`, rewrites: `sigsetjmp|^longjmp`, reaches: "nested outer interrupted main"},
}

func TestEveryInstruction(t *testing.T) { stepThrough(t, steppingCases) }

func TestEveryInstructionOfGo(t *testing.T) {
	cases := map[string]steppingCase{}
	for _, command := range append(fixture.OlderGos(t), "go") {
		cases[command] = steppingCase{
			build: goSources + "CGO_ENABLED=0 " + command + goBuild, switches: goSwitches,
			rewrites: `^runtime...sigctxt..(preparePanic|pushCall|set_r)`, reaches: "runtime.sighandler main.main",
		}
		cases[command+", cgo with a stack move"] = steppingCase{
			build: goSources + "CGO_ENABLED=1 " + command + goBuild, switches: goSwitches, reaches: "main.grow relay main.main",
		}
	}
	stepThrough(t, cases)
}

func stepThrough(t *testing.T, cases map[string]steppingCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &stepper{t: t, steppingCase: c, threads: map[int]*thread{}, tables: map[string]*cfi.Table{}, seen: map[uint64]bool{}}
			s.learnt, s.walker.Learn = map[uint64]cfi.Compact{}, func(frame Frame, rule cfi.Compact) { s.learnt[frame.place()] = rule }
			s.run(fixture.Program(t, c.build))
			if t.Logf("%d instructions, %d rules learnt", s.steps, len(s.learnt)); !s.reached {
				t.Errorf("no stack held %s", c.reaches)
			}
			if len(s.learnt) < c.learns {
				t.Errorf("fewer than %d rules were learnt", c.learns)
			}
		})
	}
}

type stepper struct {
	steppingCase
	t       *testing.T
	walker  Walker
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
	frames []Frame // at the previous instruction; nil if nothing follows from it
	inst   x86asm.Inst
}

func (s *stepper) run(program string) {
	runtime.LockOSThread() // for good: the tracees die with this thread
	command := exec.Command(program)
	command.Env = []string{"GOGC=off"}
	command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = command.Process.Release() }()
	pid, stepping := command.Process.Pid, s.fromStart
	// Go's first new thread is its monitor. Let run, it would preempt the slow
	// goroutine so often that it never got anywhere.
	holding, held := strings.Contains(s.build, goBuild), 0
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
		th = &thread{liveProcess: newLiveProcess(s.t, tid, s.tables)}
		s.threads[tid] = th
	}
	if clear(th.pages); th.inst.Op == x86asm.SYSCALL {
		th.readMappings()
	}
	rule, known := s.learnt[r.Rip]
	registers := registersOf(&r)
	registers.GoroutineSP = th.goroutineSP(r.Fs_base)
	frames, outcome := s.walker.Walk(nil, registers, th, 512)
	if unix.PtraceGetRegs(tid, &r) != nil {
		return
	}
	s.steps++
	s.reached = s.reached || outcome == Whole && s.holdsWanted(th, frames)
	switch {
	case s.seen[r.Rip]:
	case outcome != Whole:
		if s.seen[r.Rip] = true; !matches(s.rewrites, th.spell(frames)) {
			s.t.Errorf("[%v] %s", outcome, th.spell(frames))
		}
	case th.frames != nil && !th.leadsTo(frames):
		s.seen[r.Rip] = true
		if !matches(s.switches, th.spell(th.frames[:1])) && !matches(s.switches, th.spell(frames[:1])) {
			s.t.Errorf("%v led from %s\nto %s", th.inst, th.spell(th.frames), th.spell(frames))
		}
	}
	if known && outcome == Whole && !s.seen[r.Rip] {
		s.checkLearnt(th, frames, rule, &r)
	}
	th.inst, _ = x86.Decode(s.walker.code.read(th, r.Rip))
	if th.frames = frames; signalled || outcome != Whole || th.inst.Op == x86asm.SYSCALL && r.Rax == unix.SYS_RT_SIGRETURN {
		th.frames = nil
	}
}

// checkLearnt follows a rule that was learnt on an earlier visit, as the kernel would.
func (s *stepper) checkLearnt(th *thread, frames []Frame, rule cfi.Compact, r *unix.PtraceRegs) {
	if rule.Kind() == cfi.FramePointer {
		rule = cfi.Pack(cfi.BP, 2, 2)
	}
	cfa := map[cfi.Kind]uint64{cfi.SP: r.Rsp, cfi.BP: r.Rbp}[rule.Kind()] + cfi.WordSize*uint64(rule>>12)
	rbp := r.Rbp
	if saved := uint64(uint8(rule >> 4)); saved != 0 {
		rbp, _ = th.Word(cfa - cfi.WordSize*saved)
	}
	pc, _ := th.Word(cfa - cfi.WordSize)
	// One step leaves the walker with the caller's registers.
	s.walker.Walk(nil, registersOf(r), th, 1)
	if want := &s.walker.registers; want.Values[cfi.RIP] != pc || want.Values[cfi.RSP] != cfa || want.has(cfi.RBP) && want.Values[cfi.RBP] != rbp {
		s.seen[r.Rip] = true
		s.t.Errorf("the learnt rule %#x gives pc %#x, rsp %#x and rbp %#x in %s", rule, pc, cfa, rbp, th.spell(frames))
	}
}

// goroutineSP stands in for the kernel's walker, for the releases of Go that need it.
func (th *thread) goroutineSP(threadPointer uint64) uint64 {
	word := func(base uint64, index int) uint64 {
		value, _ := th.Word(base + uint64(cfi.WordSize*index))
		return value
	}
	const gThread, gSavedSP, mGoroutine, mGoroutineBefore110 = 6, 7, 24, 19
	m := word(word(threadPointer, -1), gThread)
	if g := word(m, mGoroutine); word(g, gThread) == m {
		return word(g, gSavedSP)
	}
	return word(word(m, mGoroutineBefore110), gSavedSP+1)
}

func registersOf(r *unix.PtraceRegs) Registers {
	return Registers{Known: AllKnown, Values: [...]uint64{
		r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, r.Rip,
	}}
}

func matches(pattern, text string) bool {
	return pattern != "" && regexp.MustCompile(pattern).MatchString(text)
}

// leadsTo reports whether the thread's last instruction explains its new stack.
func (th *thread) leadsTo(frames []Frame) bool {
	same := func(a, b []Frame) bool {
		return slices.EqualFunc(a, b, func(a, b Frame) bool { return a.Address == b.Address })
	}
	switch before := th.frames; {
	case th.inst.Op == x86asm.CALL && frames[0] != before[0]:
		return same(frames[1:], append([]Frame{{Address: before[0].Address + uint64(th.inst.Len)}}, before[1:]...))
	case th.inst.Op == x86asm.RET && frames[0] != before[0]:
		return same(frames, before[1:])
	default:
		return same(frames[1:], before[1:])
	}
}

func (s *stepper) holdsWanted(th *thread, frames []Frame) bool {
	if s.wanted == nil {
		for name := range strings.FieldsSeq(s.reaches) {
			s.wanted = append(s.wanted, th.extent(name))
		}
	}
	rest := s.wanted
	for _, frame := range frames {
		if len(rest) > 0 && frame.place() >= rest[0][0] && frame.place() < rest[0][1] {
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
