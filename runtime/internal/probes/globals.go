package probes

// A variable or a symbol is sought in the probe's own file, and then in the program of -p or -c and its libraries.
// The first lies at a known distance from the probe. The program is where the kernel says that its code starts. A library
// is where /proc has it, which holds for one process that is already running, and for its forks.

import (
	"debug/elf"
	"fmt"
	"iter"
	"slices"

	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/probe"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// A source is a file in which a probe can find variables.
type source struct {
	*Binary
	// near is the address from which a probe.NearProbe counts.
	near uint64
	// program is nil for the probe's own file.
	program *Binary
}

func (s *Set) sourcesOf(target probe.Target) iter.Seq[source] {
	return func(yield func(source) bool) {
		own := BinaryOf(target)
		if own != nil && !yield(source{Binary: own, near: target.Address}) {
			return
		}
		var files []*Binary
		for _, file := range s.binaries.ofTracees(func(*elffile.File) bool { return true }) {
			files = append(files, s.binaries.adopt(file))
		}
		programs := slices.DeleteFunc(slices.Clone(files), func(b *Binary) bool { return !b.IsProgram() })
		for _, program := range programs {
			if !yield(source{Binary: program, program: program}) {
				return
			}
		}
		for _, library := range files {
			if !library.IsProgram() && len(programs) > 0 && !yield(source{Binary: library, program: programs[0]}) {
				return
			}
		}
	}
}

// Global returns a variable of the target's file, or else of the traced process.
func (s *Set) Global(name string, target probe.Target) (found host.Global, err error) {
	var first *Binary
	for in := range s.sourcesOf(target) {
		if first == nil {
			first = in.Binary
		}
		var exists bool
		if found.Arg, exists, err = in.Types().Global(name, in.near); err != nil {
			return found, err
		} else if !exists {
			continue
		}
		terms := []*probe.Term{&found.Address}
		for i := range found.Pieces {
			terms = append(terms, &found.Pieces[i].Value)
		}
		found.Within, err = s.relocate(in, name, target, terms...)
		return found, err
	}
	if first == nil {
		return found, errNoProcess(target)
	}
	missing := diag.Errorf(target.Span, "%s has no global variable named '%s'", first.Name, name).Suggest(name, first.Types().GlobalNames())
	if first.Types().GlobalNames() == nil {
		missing.Hintf("it needs debug information: build it with -g, or read the symbol with *uaddr(%q)", name)
	}
	return found, fmt.Errorf("%w%w", missing, missingError(""))
}

// GlobalNames lists the variables of the first file in which Global looks.
func (s *Set) GlobalNames(target probe.Target) []string {
	for in := range s.sourcesOf(target) {
		return in.Types().GlobalNames()
	}
	return nil
}

// UserSymbol is Global for a symbol.
func (s *Set) UserSymbol(name string, target probe.Target) (found host.Symbol, err error) {
	var missing error
	for in := range s.sourcesOf(target) {
		symbol, err := in.Symbol(name)
		if err != nil {
			if missing == nil {
				missing = err
			}
			continue
		}
		if found.Size, found.Address = symbol.Size, (probe.Term{N: int64(symbol.Address)}); in.Type == elf.ET_DYN {
			found.Address = probe.Term{Op: probe.NearProbe, N: int64(symbol.Address - in.near)}
		}
		found.Within, err = s.relocate(in, name, target, &found.Address)
		return found, err
	}
	if missing == nil {
		return found, errNoProcess(target)
	}
	return found, missing
}

func errNoProcess(target probe.Target) error {
	return fmt.Errorf("%s is in no program, so it needs a process to look in: give -p or -c", target)
}

// relocate replaces each NearProbe in the terms of a file that is not the probe's. It returns the program in which they then hold.
func (s *Set) relocate(in source, name string, target probe.Target, terms ...*probe.Term) (*host.Program, error) {
	if in.program == nil {
		return nil, nil
	}
	start, end := codeOf(in.program.File)
	within := &host.Program{FileBytes: in.program.Size(), CodeBytes: end - start}
	base := probe.Term{Op: probe.ProgramStart, N: -int64(start)}
	inProcess := s.InKernel(target.Kind) && !target.Kind.VisitsThreads() && target.Kind != probe.Iter
	if in.Type == elf.ET_DYN && (in.Binary != in.program || !inProcess) {
		bias, isLoaded := s.loadBias(in.File)
		programBias, _ := s.loadBias(in.program.File)
		if !isLoaded || len(s.PIDs) != 1 {
			return nil, fmt.Errorf("%s is in %s, whose address is known only in one process that has loaded it: attach with -p, or use a uprobe in that file", name, in.Name)
		}
		base, within.CodeStart = probe.Term{N: int64(bias)}, programBias+start
	}
	var move func(t *probe.Term)
	move = func(t *probe.Term) {
		if t.Op == probe.NearProbe {
			t.Op, t.N = base.Op, base.N+t.N
		}
		for i := range t.Operands {
			move(&t.Operands[i])
		}
	}
	for _, t := range terms {
		move(t)
	}
	if !inProcess {
		return nil, nil
	}
	return within, nil
}

// codeOf returns the addresses of a program that the kernel keeps as start_code and end_code.
func codeOf(file *elffile.File) (start, end uint64) {
	start = ^uint64(0)
	for _, segment := range file.Segments {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			start, end = min(start, segment.Vaddr), max(end, segment.Vaddr+segment.Filesz)
		}
	}
	return start, end
}

// loadBias returns what the first traced process has added to a file's addresses.
func (s *Set) loadBias(file *elffile.File) (bias uint64, isLoaded bool) {
	_, regions := procfs.Maps(s.PID)
	for _, r := range regions {
		if !r.Executable || r.Inode == 0 {
			continue
		}
		mapped, _, err := elffile.OpenMappedAt(s.PID, r.Start)
		if err != nil {
			continue
		}
		same := mapped.Same(file)
		mapped.Close()
		for _, segment := range file.Segments {
			if same && segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 && r.Offset < segment.Off+segment.Filesz {
				return r.Start - r.Offset + segment.Off - segment.Vaddr, true
			}
		}
	}
	return 0, false
}
