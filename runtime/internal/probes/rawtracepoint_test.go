package probes

import (
	"fmt"
	"os"
	"testing"

	"sonde/lang/probe"
)

func TestRawTracepointPatterns(t *testing.T) {
	s := newTestSet(t)
	s.wantProbes("rawtracepoint:sched_switch", "rawtracepoint:vmlinux:sched_switch")
	s.wantProbes("rt:vmlinux:sys_e*", "rawtracepoint:vmlinux:sys_enter", "rawtracepoint:vmlinux:sys_exit")
	s.wantProbes("rawtracepoint:no_such_module:sched_*")
	s.wantProbes("rawtracepoint:sys_enter_*") // Only tracefs has an event for each system call.
	s.wantMissing("rawtracepoint:sched_swich", "did you mean 'sched_switch'?")
}

func TestRawTracepointArguments(t *testing.T) {
	s := newTestSet(t)
	enter := s.targets("rawtracepoint:sys_enter")[0]
	if id := s.wantArgs(enter, "struct pt_regs * regs", "int64 id").Args[1]; id.Storage != probe.InSlot || id.Offset != 8 {
		t.Errorf("id is at %+v", id.Location)
	}
	s.wantDeclarations(s.targets("rawtracepoint:sched_process_fork")[0], "struct task_struct * parent", "struct task_struct * child")
}

func TestRawTracepointFires(t *testing.T) {
	for _, typed := range []bool{false, true} {
		t.Run(fmt.Sprint("typed=", typed), func(t *testing.T) {
			newTestSet(t).attach("rawtracepoint:task_rename", counting{typed: typed}).wantHits(1, func() {
				name, err := os.ReadFile("/proc/self/comm")
				must(t, err)
				must(t, os.WriteFile("/proc/self/comm", name[:len(name)-1], 0))
			})
		})
	}
}
