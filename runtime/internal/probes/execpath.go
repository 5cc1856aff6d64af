package probes

// The command of -c is suspended just after its exec, and repeats that for a probe that would have seen it.

import (
	"slices"
	"strings"

	"sonde/lang/probe"
)

var execEvents = []string{
	"sys_enter_execve", "sys_enter_execveat", "sched_prepare_exec", "sched_process_exec", "sys_exit_execve", "sys_exit_execveat",
}

// execPath has the functions that the kernel runs for an exec and that are named for it, in any release from 5.10.
var execPath = []string{
	"do_execve", "do_execveat", "do_execveat_common", "kernel_execve",
	"alloc_bprm", "bprm_mm_init", "bprm_stack_limits", "bprm_execve", "bprm_change_interp", "bprm_open_interpreter", "bprm_drop_loader", "free_bprm",
	"open_exec", "do_open_execat", "do_close_execat", "path_noexec", "prepare_bprm_creds", "prepare_exec_creds", "check_unsafe_exec", "sched_exec",
	"exec_binprm", "begin_new_exec", "setup_new_exec", "arch_setup_new_exec", "finalize_exec",
	"exec_mmap", "exec_mm_release", "exec_mm_put_old", "mm_exit_exec_release", "membarrier_exec_mmap", "exec_task_namespaces",
	"futex_exec_release", "futex_exit_exec_release", "futex_exec_done", "do_close_on_exec", "do_close_on_exec_flush",
	"alloc_task_exec_state", "task_exec_state_replace", "task_exec_state_set_dumpable", "put_task_exec_state",
	"perf_event_exec", "perf_event_addr_filters_exec", "proc_exec_connector", "rseq_execve",
	"sched_mm_cid_before_execve", "sched_mm_cid_after_execve", "__audit_bprm", "__audit_log_bprm_fcaps",
}

// execEndings are those of the functions that come in many variants: the system calls, which have a prefix
// for each processor and ABI, and the security hooks, which have one for each module.
var execEndings = []string{
	"_sys_execve", "_sys_execveat",
	"_bprm_check", "_bprm_check_security", "_bprm_creds_for_exec", "_bprm_creds_from_file", "_bprm_committing_creds", "_bprm_committed_creds",
}

// FiresDuringExec reports whether a target is one of the kernel's events or functions for an exec.
func FiresDuringExec(target probe.Target) bool {
	switch target.Kind {
	case probe.Tracepoint, probe.RawTracepoint:
		return slices.Contains(execEvents, target.Name)
	case probe.Kprobe, probe.Kretprobe, probe.Fentry, probe.Fexit:
		function, _, _ := strings.Cut(target.Name, ".") // The compiler names a copy f.isra.0.
		return slices.Contains(execPath, function) || slices.ContainsFunc(execEndings, func(ending string) bool { return strings.HasSuffix(function, ending) })
	}
	return false
}
