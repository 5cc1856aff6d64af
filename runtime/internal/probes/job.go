package probes

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/lang/diag"
)

// A job is the attaching of one Program.
type job struct {
	Program
	into     *Attachment
	features *features.Set
	warn     func(*diag.Diagnostic)
	// onlyIn, if not 0, is the one process in which the program may run.
	onlyIn int
	// repeats is set if the targets have been attached and counted before, in another process or thread.
	repeats bool
}

func (j *job) load(shape ebpf.ProgramSpec) (*ebpf.Program, error) {
	shape.Type = cmp.Or(shape.Type, ProgramType(j.Targets[0].Kind))
	if j.Targets[0].Breakpoint.Waits {
		shape.Flags |= unix.BPF_F_SLEEPABLE
	}
	program, err := j.Load(shape, j.onlyIn)
	if err == nil {
		j.into.Programs = append(j.into.Programs, Loaded{program, j.Targets[0]})
	}
	return program, err
}

// keep takes the result of a call that makes a link.
func (j *job) keep(made io.Closer, err error) error {
	if err != nil {
		return err
	}
	j.into.links = append(j.into.links, made)
	if counting, ok := made.(link.Link); ok && j.isKprobe() {
		j.into.kprobes = append(j.into.kprobes, kprobeLink{counting, &j.Targets[0]})
	}
	return nil
}

// record notes whether the i'th target was attached.
func (j *job) record(i int, err error) {
	target := j.Targets[i]
	known := func(f Failure) bool { return f.Target.AttachPoint == target.AttachPoint }
	switch {
	case err == nil, errors.Is(err, errTemplate), target.Breakpoint.FaultsIn, BinaryOf(target) != nil && errors.Is(err, unix.ESRCH): // A process that has ended misses nothing.
		if !target.Breakpoint.Extra && !j.repeats {
			j.into.Live.Add(1)
		}
	case !j.repeats || !slices.ContainsFunc(j.into.Failures, known):
		j.into.Failures = append(j.into.Failures, Failure{target, err, siteOf(target).fromWildcard})
	}
}

// each loads the program once, and attaches it to one target at a time.
func (j *job) each(attach func(i int, program *ebpf.Program) error) error {
	program, err := j.load(ebpf.ProgramSpec{})
	if err != nil {
		return err
	}
	for i := range j.Targets {
		j.record(i, attach(i, program))
	}
	return nil
}

// together attaches the targets with these indexes in one link. One bad target makes the
// kernel refuse them all, so after a refusal it tries each half.
func (j *job) together(indexes []int, attach func(indexes []int) (io.Closer, error)) {
	err := j.keep(attach(indexes))
	if err != nil && len(indexes) > 1 {
		j.together(indexes[:len(indexes)/2], attach)
		j.together(indexes[len(indexes)/2:], attach)
		return
	}
	for _, i := range indexes {
		j.record(i, err)
	}
}

// cookies returns the cookies of the targets with these indexes, or nil if the program reads none.
func (j *job) cookies(indexes []int) []uint64 {
	if !j.Cookies {
		return nil
	}
	cookies := make([]uint64, len(indexes))
	for n, i := range indexes {
		if j.standsFor != nil {
			i = *j.standsFor
		}
		cookies[n] = uint64(i)
	}
	return cookies
}
