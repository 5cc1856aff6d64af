package probes

// What a unit's probes mean in a file that a chosen process loads once the run has begun.

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// An Interest has the file parts of a unit's probes, and the files that each has stood for.
type Interest map[string]*interest

type interest struct {
	alternatives []string
	files        []*elffile.File
}

// Interest returns that of the unit that was checked last. It is empty if no process is chosen.
func (s *Set) Interest() Interest {
	all := Interest{}
	if s.Processes == nil {
		return all
	}
	for name, found := range s.binaries.found {
		all[name] = &interest{alternatives: s.binaries.alternatives(name)}
		for _, binary := range found {
			all[name].files = append(all[name].files, binary.File)
		}
	}
	return all
}

// ByName reports whether any file is given by a name or a pattern, and not by its path.
func (in Interest) ByName() bool {
	for _, one := range in {
		if slices.ContainsFunc(one.alternatives, func(name string) bool { return !strings.Contains(name, "/") || strings.Contains(name, "*") }) {
			return true
		}
	}
	return false
}

// Names reports whether a file that could not be opened may have been of interest.
func (in Interest) Names(path string) bool {
	for _, one := range in {
		if slices.ContainsFunc(one.alternatives, func(name string) bool { return namesPath(name, path) }) {
			return true
		}
	}
	return false
}

func namesPath(name, path string) bool {
	switch {
	case isEveryFile(name), matchesGlob(name, path):
		return true
	case strings.Contains(name, "/"):
		return probe.Match(absolute(name), path)
	}
	return looksLikeLibrary(name) && elffile.IsLibrary(path, name)
}

// spelling returns what the targets in a file are to call it, or "" if the name does not stand for it.
// view is that of the process which has the file.
func spelling(name string, file *elffile.File, view *elffile.View) string {
	leadsToFile := func(path string) (same, exists bool) {
		from := view
		if !filepath.IsAbs(path) {
			from = nil
		}
		other, err := from.Open(path)
		if err != nil {
			return false, false
		}
		defer other.Close()
		return other.Same(file), true
	}
	isPattern := isEveryFile(name) || strings.Contains(name, "*")
	if strings.Contains(name, "/") && !isPattern {
		if same, _ := leadsToFile(name); same || namesPath(name, file.Path) {
			return name
		}
		return ""
	}
	means := namesPath(name, file.Path) || !isPattern && file.GoesBy(name)
	if !isPattern && !looksLikeLibrary(name) {
		for _, path := range commandPaths(name) {
			if same, exists := leadsToFile(path); exists {
				means = same || filepath.Base(file.Path) == name
				break
			}
		}
	}
	if means {
		return file.Path
	}
	return ""
}

// Offer calls use if a file of a thread's process is new to a unit, and of interest. Meanwhile attach
// points expand to targets in that file alone. It stays open if use reports that it has probes.
func (s *Set) Offer(in Interest, file *elffile.File, thread int, use func() bool) {
	s.Searching.Lock()
	defer s.Searching.Unlock()
	b := s.binaries
	view, _ := elffile.OpenView(thread) // Sonde's own will do for a process that has ended.
	defer view.Close()
	opened, described, before := len(b.opened), len(b.described), b.found
	offered, spelt := map[string][]*Binary{}, map[string]*Binary{}
	for name, one := range in {
		if file.Machine != arch.Host.Machine || slices.ContainsFunc(one.files, file.Same) {
			continue
		}
		for _, alternative := range one.alternatives {
			if as := spelling(alternative, file, view); as != "" {
				if spelt[as] == nil {
					spelt[as] = b.newBinary(file)
					spelt[as].Name = as
				}
				offered[name] = []*Binary{spelt[as]}
				break
			}
		}
	}
	if len(offered) == 0 {
		return
	}
	b.opened = append(b.opened, file.Hold())
	b.found, b.offering = offered, true
	kept := use()
	if b.found, b.offering = before, false; kept {
		for name := range offered {
			in[name].files = append(in[name].files, file)
		}
		return
	}
	for _, types := range b.described[described:] {
		types.Close()
	}
	closeAll(b.opened[opened:])
	b.opened, b.described = b.opened[:opened], b.described[:described]
}

// Awaits reports whether a probe that has no target is to be waited for, and not taken for a mistake.
// A library may be loaded at any time. With anyFile, programs that do not exist yet may run too.
func (s *Set) Awaits(point probe.AttachPoint, anyFile bool) bool {
	names, noFile := s.binaries.alternatives(point.Path), len(s.binaries.found[point.Path]) == 0
	if slices.ContainsFunc(names, func(name string) bool { return isEveryFile(name) || strings.Contains(name, "*") }) {
		return anyFile || s.CommandMayLoadMore()
	}
	return noFile && (anyFile || slices.ContainsFunc(names, looksLikeLibrary))
}

// CommandMayLoadMore reports whether the command of -c has not begun, and has the means to run
// another program or to load a library.
func (s *Set) CommandMayLoadMore() bool {
	return s.Suspended() && s.anyImports("exec", "dlopen", "dlmopen", "spawn", "popen", "system\x00")
}

// anyImports reports whether the chosen processes may call a function of the C library with one of these parts in its name.
func (s *Set) anyImports(parts ...string) bool {
	files := s.binaries.ofTracees(func(file *elffile.File) bool { return !file.GoesBy("libc") && !strings.HasPrefix(file.Soname(), "ld-") })
	defer closeAll(files)
	return slices.ContainsFunc(files, func(file *elffile.File) bool {
		section := file.Section(".dynstr")
		if section == nil || file.IsProgram() && file.Interpreter() == "" || file.Section(".go.buildinfo") != nil {
			return true
		}
		imports, _ := section.Data()
		return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(imports, []byte(part)) })
	})
}
