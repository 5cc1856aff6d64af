package probes

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"sonde/bpf/features"
	"sonde/lang/probe"
	"sonde/lang/types"
)

type iterator struct{ *Set }

// iteratorContext starts the name of the struct that an iterator's program is given.
const iteratorContext = "bpf_iter__"

// An Iterator is an attached iter probe.
type Iterator struct {
	// Pin is where the script asks for it to be pinned, or empty.
	Pin  string
	link *link.Iter
}

// Run pins the iterator, or else runs it over all its objects and copies what it writes.
func (it Iterator) Run(w io.Writer) error {
	if it.Pin != "" {
		if err := it.link.Pin(it.Pin); err != nil {
			return err
		}
		_, err := fmt.Fprintf(w, "Program pinned to %s\n", it.Pin)
		return err
	}
	text, err := it.link.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(w, text)
	return errors.Join(err, text.Close())
}

func (it iterator) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if !it.Features.Has(features.Iterators) {
		return nil, unsupported(point.Kind, "CONFIG_DEBUG_INFO_BTF, or it refuses them", "the files of /proc")
	}
	var targets []probe.Target
	for symbol := range it.Symbols.All() {
		name, found := strings.CutPrefix(symbol.Name, "bpf_iter_")
		if found && probe.Match(point.Name, name) {
			if _, err := it.Types.Struct(iteratorContext + name); err == nil {
				targets = append(targets, matched(point, "", name))
			}
		}
	}
	slices.SortFunc(targets, func(a, b probe.Target) int { return strings.Compare(a.Name, b.Name) })
	return targets, nil
}

// fields returns the members of the context. Each lies in a union that pads it to a slot.
func (it iterator) fields(target probe.Target) ([]btf.FuncParam, error) {
	context, err := it.Types.Struct(iteratorContext + target.Name)
	if err != nil {
		return nil, err
	}
	var fields []btf.FuncParam
	for _, member := range context.Members {
		if padded, ok := member.Type.(*btf.Union); ok && member.Name == "" {
			member = padded.Members[0]
		}
		fields = append(fields, btf.FuncParam{Name: member.Name, Type: member.Type})
	}
	return fields, nil
}

func (it iterator) signature(target probe.Target) (probe.Signature, error) {
	fields, err := it.fields(target)
	return probe.Signature{Args: it.slots(fields, types.Tracked)}, err
}

func (it iterator) declarations(target probe.Target) ([]string, error) {
	fields, err := it.fields(target)
	return declareAll(slices.DeleteFunc(fields, func(f btf.FuncParam) bool { return f.Name == "meta" })), err
}

func (iterator) attach(j *job) error {
	for i, target := range j.Targets {
		program, err := j.load(ebpf.ProgramSpec{AttachType: ebpf.AttachTraceIter, AttachTo: target.Name})
		if err != nil {
			return err
		}
		made, err := link.AttachIter(link.IterOptions{Program: program})
		if j.record(i, j.keep(made, err)); err != nil {
			continue
		}
		pin := target.Path
		if pin != "" && !filepath.IsAbs(pin) {
			pin = filepath.Join("/sys/fs/bpf", pin)
		}
		j.into.Iterators = append(j.into.Iterators, Iterator{pin, made})
	}
	return nil
}
