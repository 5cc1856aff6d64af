package probes

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/lang/probe"
	"sonde/lang/types"
)

func TestListOfTraceableFunctions(t *testing.T) {
	list := parseFunctions("\uFEFFvfs_write\r\nvfs_read\n\n__pfx_vfs_read\nvfs_read\nvfs_helper [extra]\n__ftrace_invalid_address___4\nwrite_page\n")
	read, write := kernelFunction{"vfs_read", ktypes.Core}, kernelFunction{"vfs_write", ktypes.Core}
	helper, page := kernelFunction{"vfs_helper", "extra"}, kernelFunction{"write_page", ktypes.Core}
	for pattern, want := range map[[2]string][]kernelFunction{
		{"", "*"}:              {helper, read, write, page},
		{"", "vfs_read"}:       {read},
		{"", "vfs_rea"}:        nil,
		{"", "*write*"}:        {write, page},
		{ktypes.Core, "vfs_*"}: {read, write},
		{"ex*", "vfs_*"}:       {helper},
	} {
		if got := list.matching(pattern[0], pattern[1]); !slices.Equal(got, want) {
			t.Errorf("%q matches %v, want %v", pattern, got, want)
		}
	}
}

// onlyTraceable does what --traceable-functions does.
func (s *testSet) onlyTraceable(list string) {
	s.TraceableFunctions = filepath.Join(s.t.TempDir(), "list")
	must(s.t, os.WriteFile(s.TraceableFunctions, []byte(list), 0o600))
}

// lacks reports whether the kernel has no such probes, and then checks that the provider says so.
// The guests of tests/matrix have them.
func (s *testSet) lacks(feature features.Feature, pattern string) bool {
	s.t.Helper()
	if s.Features.Has(feature) {
		return false
	}
	s.wantMissing(pattern, "this kernel has no "+string(s.point(pattern).Kind)+" probes")
	return true
}

// unexpanded returns a kernel function as a target, which can be described even if it cannot be probed.
func (s *testSet) unexpanded(name string) probe.Target {
	return probe.Target{AttachPoint: s.point(name)}
}

func TestMissingProbeTypesNameAnotherWay(t *testing.T) {
	s := newTestSet(t, features.Kprobes, features.Fentry, features.Uprobes, features.Iterators)
	for pattern, instead := range map[string]string{
		"kprobe:vfs_read":    "a tracepoint",
		"kretprobe:vfs_read": "a tracepoint",
		"fentry:vfs_read":    "a tracepoint",
		"fexit:vfs_read":     "a tracepoint",
		"uprobe:libc:malloc": "profile or a system call's tracepoint",
		"usdt:libc:setjmp":   "profile or a system call's tracepoint",
		"iter:task":          "the files of /proc",
		"threads:begin":      "the files of /proc",
	} {
		s.wantMissing(pattern, "use "+instead+" instead")
	}
}

func TestKprobePatterns(t *testing.T) {
	s := newTestSet(t)
	if s.lacks(features.Kprobes, "kprobe:vfs_read") {
		return
	}
	s.onlyTraceable("vfs_read\nvfs_readlink\nvfs_reading [extra]\n")
	s.wantProbes("kprobe:vfs_read", "kprobe:vfs_read")
	s.wantProbes("kr:vfs_read*", "kretprobe:vfs_read", "kretprobe:extra:vfs_reading", "kretprobe:vfs_readlink")
	s.wantProbes("kprobe:extra:*", "kprobe:extra:vfs_reading")
	s.wantMissing("kprobe:vfs_raed", "did you mean 'vfs_read'?")
	s.wantMissing("kprobe:vfs_write", "vfs_write is not traceable")
	s.wantMistake("kprobe:0xffffffff81000000", "needs --unsafe")
	s.Unsafe = true
	s.wantProbes("kprobe:vfs_write", "kprobe:vfs_write")
}

func TestKprobeArgumentsAreOnlyListed(t *testing.T) {
	s := newTestSet(t)
	s.wantArgs(s.unexpanded("kprobe:vfs_fsync"))
	s.wantDeclarations(s.unexpanded("kprobe:vfs_fsync"), "struct file * arg0", "int arg1")
	s.wantDeclarations(s.unexpanded("kretprobe:vfs_fsync"))
}

func TestFentryPatterns(t *testing.T) {
	s := newTestSet(t)
	if s.lacks(features.Fentry, "fentry:vfs_read") {
		return
	}
	s.onlyTraceable("vfs_read\nvfs_readlink\nvfs_read_without_btf\nseq_printf\n")
	s.wantProbes("fentry:vfs_read", "fentry:vmlinux:vfs_read")
	s.wantProbes("fexit:*", "fexit:vmlinux:vfs_read", "fexit:vmlinux:vfs_readlink")
	s.wantMissing("fentry:seq_printf", "use a kprobe instead") // It is variadic.
}

func TestFentryArguments(t *testing.T) {
	s := newTestSet(t)
	s.wantArgs(s.unexpanded("fentry:vmlinux:vfs_fsync"), "struct file * file", "int32 datasync")
	exit := s.unexpanded("fexit:vmlinux:vfs_fsync")
	signature := s.wantArgs(exit, "struct file * file", "int32 datasync", "int32 retval")
	if file, result := signature.Args[0], signature.Result; file.Type.Space != types.Tracked || result.Storage != probe.InSlot || result.Offset != 16 {
		t.Errorf("file points into %v, and the result is at %+v", file.Type.Space, result.Location)
	}
	s.wantDeclarations(exit, "struct file * file", "int datasync", "int retval")
	s.wantArgs(s.unexpanded("fexit:vmlinux:fput"), "struct file * file")
	for _, name := range []string{"fentry:vmlinux:no_such_function", "fentry:bpf:some_program"} {
		if _, err := s.Signature(s.unexpanded(name)); err == nil {
			t.Errorf("%s has arguments", name)
		}
	}
}

func TestKernelFunctionsFire(t *testing.T) {
	for pattern, feature := range map[string]features.Feature{
		"kprobe:security_task_getpgid":   features.Kprobes,
		"kretprobe:security_task_getpg*": features.Kprobes,
		"fentry:security_task_getpgid":   features.Fentry,
		"fexit:security_task_getpg*":     features.Fentry,
	} {
		t.Run(pattern, func(t *testing.T) {
			if s := newTestSet(t); !s.lacks(feature, pattern) {
				s.attach(pattern, counting{}).wantHits(1, func() { _, _ = unix.Getpgid(os.Getpid()) })
			}
		})
	}
}

func TestWhichTargetsFireDuringExec(t *testing.T) {
	s := &testSet{t: t}
	for name, want := range map[string]bool{
		"tracepoint:syscalls:sys_enter_execve":         true,
		"rawtracepoint:sched_process_exec":             true,
		"kprobe:do_execveat_common.isra.0":             true,
		"kretprobe:__x64_sys_execve":                   true,
		"fentry:__arm64_sys_execve":                    true,
		"fexit:security_bprm_check":                    true,
		"kprobe:apparmor_bprm_creds_for_exec":          true,
		"tracepoint:workqueue:workqueue_execute_start": false,
		"tracepoint:syscalls:sys_enter_kexec_load":     false,
		"rawtracepoint:writeback_exec":                 false,
		"kprobe:blk_execute_rq":                        false,
		"kprobe:set_close_on_exec":                     false,
		"uprobe:libc:begin_new_exec":                   false,
		"test:exec":                                    false,
	} {
		if got := FiresDuringExec(s.unexpanded(name)); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
