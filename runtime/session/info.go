package session

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/walker"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/tracefs"
)

// Info describes the kernel and its features.
func (s *Session) Info(w io.Writer) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	if err := features.CheckPrivileges(); err != nil {
		return err
	}
	text := unix.ByteSliceToString
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(columns, "System\n  OS: %s %s %s\n  Arch: %s\n", text(system.Sysname[:]), text(system.Release[:]), text(system.Version[:]), text(system.Machine[:]))
	if origin, err := s.kernel.types.Origin(); err != nil {
		fmt.Fprintf(columns, "  btf: no (%v)\n", err)
	} else {
		fmt.Fprintf(columns, "  btf: yes, from %s\n", origin)
	}
	fmt.Fprintf(columns, "  modules with btf: %d\n", len(ktypes.Modules()))
	if events, err := tracefs.Events(); err != nil {
		fmt.Fprintf(columns, "  tracepoints: none (%v)\n", err)
	} else {
		fmt.Fprintf(columns, "  tracepoints: %d\n", len(events))
	}
	fmt.Fprintf(columns, "\nKernel features\n")
	for _, trial := range features.Trials() {
		answer := "no"
		if s.kernel.features.Has(trial.Feature) {
			answer = "yes"
		}
		fmt.Fprintf(columns, "  %s: %s\t%s\n", trial.Feature, answer, trial.Summary)
	}
	return columns.Flush()
}

// WriteBTFBundle reduces a BTFHub tree to the kernel types that sonde's own code needs.
func (s *Session) WriteBTFBundle(tree string) error {
	results, err := openResults(s.options.Output, s.options.user)
	if err != nil {
		return err
	}
	if diagnostics.IsTerminal(results.file) {
		return errors.New("a bundle is binary: give -o FILE")
	}
	if err = ktypes.WriteBundle(results.file, tree, append(walker.KernelStructs(), cgroups.KernelStructs()...)); err == nil {
		err = results.file.Commit()
	}
	return errors.Join(err, results.Close())
}
