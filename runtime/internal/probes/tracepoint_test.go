package probes

import (
	"fmt"
	"slices"
	"testing"

	"sonde/lang/probe"
)

func TestTracepointPatterns(t *testing.T) {
	s := newTestSet(t)
	s.wantProbes("tracepoint:sched:sched_switch", "tracepoint:sched:sched_switch")
	s.wantProbes("t:sys*:sys_*_getppid", "tracepoint:syscalls:sys_enter_getppid", "tracepoint:syscalls:sys_exit_getppid")
	s.wantProbes("tracepoint:sched:sched_waking|no_such_event|sched_switch", "tracepoint:sched:sched_waking", "tracepoint:sched:sched_switch")
	s.wantProbes("tracepoint:sched:no_such_*")
	s.wantMissing("tracepoint:sched:sched_swich", "did you mean 'sched_switch'?")
	s.wantMissing("tracepoint:irq:sched_switch", "did you mean 'sched:sched_switch'?")
}

func TestTracepointArguments(t *testing.T) {
	s := newTestSet(t)
	// Each argument of a system call takes 8 bytes.
	kill := s.targets("tracepoint:syscalls:sys_enter_kill")[0]
	signature := s.wantArgs(kill, "int32 __syscall_nr", "uint64 pid", "uint64 sig")
	if pid, sig := signature.Args[1], signature.Args[2]; pid.Storage != probe.InContext || sig.Offset != pid.Offset+8 {
		t.Errorf("pid is at %+v and sig at %+v", pid.Location, sig.Location)
	}
	s.wantDeclarations(kill, "int __syscall_nr", "pid_t pid", "int sig")

	arg := func(pattern, name string) probe.Arg {
		signature, err := s.Signature(s.targets(pattern)[0])
		must(t, err)
		return signature.Args[slices.IndexFunc(signature.Args, func(arg probe.Arg) bool { return arg.Name == name })]
	}
	if got := fmt.Sprint(arg("tracepoint:task:task_rename", "newcomm").Type); got != "string[16]" {
		t.Errorf("an array of char is a %s", got)
	}
	if got := arg("tracepoint:sched:sched_process_exec", "filename"); got.Storage != probe.InDataLoc {
		t.Errorf("a string of any length is at %+v", got.Location)
	}
}

func TestTracepointFires(t *testing.T) {
	c := newTestSet(t).attach("tracepoint:syscalls:sys_*_getppid", counting{})
	if live := c.Live.Load(); live != 2 {
		t.Errorf("%d probes are live, want 2", live)
	}
	c.wantHits(6, getppids(3))
}
