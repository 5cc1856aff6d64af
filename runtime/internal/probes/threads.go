package probes

import (
	"errors"
	"io"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/lang/probe"
)

type threads struct{ *Set }

// A ThreadIterator is an attached threads probe: an iterator over tasks, whose program stops at each.
type ThreadIterator struct {
	probe.Target
	link *link.Iter
}

// Run iterates over the threads. It calls resume whenever the program has stopped, and gives up if that returns false.
func (v ThreadIterator) Run(resume func() (bool, error)) error {
	pass, err := v.link.Open()
	if err != nil {
		return err
	}
	defer pass.Close()
	for {
		switch _, err := pass.Read(make([]byte, 1)); {
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, unix.EAGAIN):
			return err
		}
		if goOn, err := resume(); !goOn || err != nil {
			return err
		}
	}
}

func (t threads) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if !t.Features.Has(features.Iterators) {
		return nil, unsupported(point.Kind, "CONFIG_DEBUG_INFO_BTF, or it refuses iterators", "the files of /proc")
	}
	var targets []probe.Target
	for _, moment := range []probe.Kind{probe.Begin, probe.End} {
		if probe.Match(point.Name, string(moment)) {
			targets = append(targets, matched(point, "", string(moment)))
		}
	}
	return targets, nil
}

func (threads) attach(j *job) error {
	program, err := j.load(ebpf.ProgramSpec{AttachType: ebpf.AttachTraceIter, AttachTo: "task"})
	if err != nil {
		return err
	}
	for i, target := range j.Targets {
		made, err := link.AttachIter(link.IterOptions{Program: program})
		if j.record(i, j.keep(made, err)); err == nil {
			j.into.ThreadIterators = append(j.into.ThreadIterators, ThreadIterator{target, made})
		}
	}
	return nil
}
