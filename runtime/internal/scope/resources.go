package scope

import (
	"errors"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
)

// Resources are maps, programs and links that are closed together.
type Resources struct{ closers []io.Closer }

// Close releases them all.
func (r *Resources) Close() error {
	var errs []error
	for _, closer := range r.closers {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// Add takes over one more.
func (r *Resources) Add(closer io.Closer) { r.closers = append(r.closers, closer) }

func (r *Resources) newArray(spec ebpf.MapSpec) (*ebpf.Map, error) {
	spec.KeySize, spec.MaxEntries = 4, 1
	return r.NewMap(spec)
}

// NewMap returns a map that lasts until Close.
func (r *Resources) NewMap(spec ebpf.MapSpec) (*ebpf.Map, error) {
	made, err := ebpf.NewMap(&spec)
	if err == nil {
		r.closers = append(r.closers, made)
	}
	return made, err
}

// OnEvent runs code at a raw tracepoint until Close. The code may jump to Skip.
func (r *Resources) OnEvent(event, name string, code asm.Instructions) error {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.RawTracepoint, License: "GPL", Instructions: slices.Concat(
		asm.Instructions{asm.Mov.Reg(context, asm.R1)}, code,
		asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(Skip), asm.Return()},
	)})
	if err != nil {
		return err
	}
	r.closers = append(r.closers, program)
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: event, Program: program})
	if err == nil {
		r.closers = append(r.closers, attached)
	}
	return err
}
