package walker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"

	"sonde/bpf/ktypes"
)

// A member is one offset that the library needs. Kernels have renamed some, so the first
// of the names that exists counts.
type member struct {
	offset *uint32
	parent string
	names  []string
	// present is cleared if no name exists. If it is nil, that is an error.
	present *bool
}

func members(s *walkerSettings) []member {
	at := &s.At
	need := func(offset *uint32, parent string, names ...string) member { return member{offset, parent, names, nil} }
	with := func(present *bool, offset *uint32, parent, name string) member {
		*present = true
		return member{offset, parent, []string{name}, present}
	}
	return []member{
		need(&at.TaskFlags, "task_struct", "flags"),
		need(&at.TaskStack, "task_struct", "stack"),
		need(&at.TaskMm, "task_struct", "mm"),
		need(&at.TaskThreadPointer, "task_struct", threadPointerMember),
		with(&s.HaveOnCpu, &at.TaskOnCpu, "task_struct", "on_cpu"),
		need(&at.TaskSleeps, "task_struct", "nvcsw"),
		need(&at.TaskPreemptions, "task_struct", "nivcsw"),
		need(&at.TaskExitState, "task_struct", "exit_state"),
		need(&at.TaskLeader, "task_struct", "group_leader"),
		need(&at.TaskStartTime, "task_struct", "start_time"),
		need(&at.TaskExecs, "task_struct", "self_exec_id"),
		need(&at.TaskPid, "task_struct", "thread_pid"),
		need(&at.PidLevel, "pid", "level"),
		need(&at.PidNumbers, "pid", "numbers"),
		need(&at.UpidNr, "upid", "nr"),
		need(&at.UpidNs, "upid", "ns"),

		need(&at.MmTree, "mm_struct", "mm_mt.ma_root", "mm_rb"),
		with(&s.HaveMapleTree, new(uint32), "mm_struct", "mm_mt"),
		with(new(bool), &at.VmaNode, "vm_area_struct", "vm_rb"),
		with(&s.HaveChangeCount, &at.MmChanges, "mm_struct", "mm_lock_seq"),
		with(&s.HaveMmId, &at.MmId, "mm_struct", "context.ctx_id"),
		need(&at.MmVdso, "mm_struct", "context.vdso"),
		need(&at.MmStartCode, "mm_struct", "start_code"),
		need(&at.MmEndCode, "mm_struct", "end_code"),
		need(&at.MmStartStack, "mm_struct", "start_stack"),
		need(&at.MmExeFile, "mm_struct", "exe_file"),
		need(&at.VmaStart, "vm_area_struct", "vm_start"),
		need(&at.VmaEnd, "vm_area_struct", "vm_end"),
		need(&at.VmaMm, "vm_area_struct", "vm_mm"),
		need(&at.VmaFlags, "vm_area_struct", "vm_flags", "flags"),
		need(&at.VmaPgoff, "vm_area_struct", "vm_pgoff"),
		need(&at.VmaFile, "vm_area_struct", "vm_file"),
		need(&at.FileInode, "file", "f_inode"),
		need(&at.InodeSb, "inode", "i_sb"),
		need(&at.InodeNumber, "inode", "i_ino"),
		need(&at.InodeSize, "inode", "i_size"),
		need(&at.InodeMtimeSec, "inode", "i_mtime_sec", "i_mtime.tv_sec", "__i_mtime.tv_sec"),
		need(&at.InodeMtimeNsec, "inode", "i_mtime_nsec", "i_mtime.tv_nsec", "__i_mtime.tv_nsec"),
		need(&at.InodeCtimeSec, "inode", "i_ctime_sec", "i_ctime.tv_sec", "__i_ctime.tv_sec"),
		need(&at.InodeCtimeNsec, "inode", "i_ctime_nsec", "i_ctime.tv_nsec", "__i_ctime.tv_nsec"),

		with(&s.HaveUprobes, &at.TaskUtask, "task_struct", "utask"),
		with(&s.HaveUprobes, &at.MmXolArea, "mm_struct", "uprobes_state.xol_area"),
		with(&s.HaveUprobes, &at.XolAddress, "xol_area", "vaddr"),
		with(&s.HaveUprobes, &at.UtaskReturns, "uprobe_task", "return_instances"),
		with(&s.HaveUprobes, &at.UtaskActive, "uprobe_task", "active_uprobe"),
		with(&s.HaveUprobes, &at.UtaskProbeAddress, "uprobe_task", "vaddr"),
		with(&s.HaveUprobes, &at.UtaskXolAddress, "uprobe_task", "xol_vaddr"),
		with(&s.HaveUprobes, &at.ReturnPlace, "return_instance", "stack"),
		with(&s.HaveUprobes, &at.ReturnAddress, "return_instance", "orig_ret_vaddr"),
		with(&s.HaveUprobes, &at.ReturnNext, "return_instance", "next"),
	}
}

// KernelStructs names the structures that the walker reads.
func KernelStructs() []string {
	var names []string
	for _, m := range members(new(walkerSettings)) {
		names = append(names, m.parent)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m member) find(kernel *ktypes.Kernel) (err error) {
	for _, name := range m.names {
		if *m.offset, err = kernel.Offset(m.parent, name); !errors.Is(err, btf.ErrNotFound) {
			return err
		}
	}
	if m.present == nil {
		return fmt.Errorf("the kernel's struct %s has no member %s", m.parent, m.names[0])
	}
	*m.present = false
	return nil
}

func findOffsets(kernel *ktypes.Kernel, settings *walkerSettings) error {
	for _, m := range members(settings) {
		if err := m.find(kernel); err != nil {
			return err
		}
	}
	upid, err := kernel.Struct("upid")
	if err != nil {
		return err
	}
	settings.At.UpidSize = upid.Size
	settings.HaveTypes = true
	return nil
}
