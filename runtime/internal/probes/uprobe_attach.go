package probes

import (
	"errors"
	"io"
	"io/fs"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/lang/probe"
)

var uprobeRefusals = map[unix.Errno]string{
	enotsupp:        "the kernel cannot probe that instruction",
	unix.EOPNOTSUPP: "the kernel cannot probe that instruction",
	unix.ENOEXEC:    "the kernel cannot decode that instruction",
}

func (u uprobe) attach(j *job) error {
	switch {
	case u.OnlyPID && !Unfiltered(j.Targets[0]):
		return u.attachToEach(*j)
	case u.Features.Has(features.UprobeMulti):
		return u.attachTogether(j, 0)
	}
	return u.attachSingly(j, 0)
}

// attachSingly makes a perf event for each target, in the process of a thread or, given 0, in all.
func (u uprobe) attachSingly(j *job, thread int) error {
	return j.each(func(i int, program *ebpf.Program) error {
		at := siteOf(j.Targets[i])
		if at.refusal != nil {
			return at.refusal
		}
		offset, semaphore := at.inMappedFile()
		return explain(j.openBreakpoint(i, program, breakpoint{
			source: "uprobe", name: at.host.KernelPath(), offset: offset, semaphore: semaphore, onReturn: u.replacesReturn(j), pid: thread,
		}), uprobeRefusals)
	})
}

// replacesReturn reports whether the job is for the kernel's uretprobe. One program's targets have one role.
func (u uprobe) replacesReturn(j *job) bool {
	return u.onReturn && j.Targets[0].Breakpoint.Role == probe.Usual
}

// attachTogether makes one link for the targets in each file.
func (u uprobe) attachTogether(j *job, pid int) error {
	program, err := j.load(ebpf.ProgramSpec{AttachType: ebpf.AttachTraceUprobeMulti})
	if err != nil {
		return err
	}
	var hosts []*Binary
	within := map[*Binary][]int{}
	for i, target := range j.Targets {
		at := siteOf(target)
		if at.refusal != nil {
			j.record(i, at.refusal)
			continue
		}
		if within[at.host] = append(within[at.host], i); len(within[at.host]) == 1 {
			hosts = append(hosts, at.host)
		}
	}
	for _, host := range hosts {
		file, err := link.OpenExecutable(host.KernelPath())
		if err != nil {
			return err
		}
		attach := file.UprobeMulti
		if u.replacesReturn(j) {
			attach = file.UretprobeMulti
		}
		j.together(within[host], func(indexes []int) (io.Closer, error) {
			options := link.UprobeMultiOptions{Cookies: j.cookies(indexes), PID: uint32(pid)}
			for _, i := range indexes {
				offset, semaphore := siteOf(j.Targets[i]).inMappedFile()
				options.Addresses, options.RefCtrOffsets = append(options.Addresses, offset), append(options.RefCtrOffsets, semaphore)
			}
			made, err := attach(nil, program, &options)
			if errors.Is(err, fs.ErrNotExist) && pid != 0 { // That is how the library words it.
				err = unix.ESRCH
			}
			return made, explain(err, uprobeRefusals)
		})
	}
	return nil
}
