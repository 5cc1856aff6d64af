package probes

import (
	"path/filepath"
	"slices"
	"sync"

	"sonde/runtime/internal/runtimes/all"
	"sonde/runtime/internal/usertypes"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

// binaries finds the files that attach points name, and keeps them open: a probe goes on
// the very file whose symbols were read.
type binaries struct {
	*Options
	// found and tracees are for one unit, and the rest for the run.
	found   map[string][]*Binary
	tracees traceeFiles
	// offering is set while found has only a file that has come late.
	offering bool

	all       []*Binary
	views     []*elffile.View
	opened    []*elffile.File
	described []*usertypes.Binary
}

// Refresh makes the next unit look for its files anew.
func (s *Set) Refresh() {
	closeAll(s.binaries.tracees.files)
	s.binaries.found, s.binaries.tracees = map[string][]*Binary{}, traceeFiles{}
}

func (b *binaries) close() {
	for _, types := range b.described {
		types.Close()
	}
	closeAll(b.opened)
	closeAll(b.tracees.files)
	for _, view := range b.views {
		view.Close()
	}
}

// find returns the files that the path part of an attach point stands for.
func (b *binaries) find(name string) ([]*Binary, error) {
	if found := b.found[name]; found != nil || b.offering {
		return found, nil
	}
	if err := b.openViews(); err != nil {
		return nil, err
	}
	files, err := b.search(name)
	b.found[name] = nil // It is of interest even so.
	for _, file := range files {
		b.found[name] = append(b.found[name], b.adopt(file))
	}
	return b.found[name], err
}

// adopt takes over a file. What has been read of it is shared with earlier names and units.
func (b *binaries) adopt(file *elffile.File) *Binary {
	if i := slices.IndexFunc(b.all, func(known *Binary) bool { return known.Name == file.Path && known.Same(file) && !known.Overwritten() }); i >= 0 {
		file.Close()
		return b.all[i]
	}
	binary := b.newBinary(file)
	b.opened, b.all = append(b.opened, file), append(b.all, binary)
	return binary
}

// absolute spells a path as /proc would.
func absolute(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	path, _ = filepath.Abs(path) // It fails only without a working folder.
	return path
}

func (b *binaries) newBinary(file *elffile.File) *Binary {
	debug := func() *elffile.File {
		debug := file.DebugFile(elffile.DebugSearch{View: file.View, Folders: b.DebugFolders})
		if debug != nil {
			b.opened = append(b.opened, debug)
		}
		return debug
	}
	types := func() *usertypes.Binary {
		types := usertypes.Open(file, b.DebugFolders)
		b.described = append(b.described, types)
		return types
	}
	rules := sync.OnceValue(func() *cfi.Table { return cfi.New(file, nil, all.Rules) })
	return &Binary{
		File: file, Name: file.Path, Debug: sync.OnceValue(debug), Types: sync.OnceValue(types),
		Go:    sync.OnceValue(func() *code.Go { return code.OpenGo(file) }),
		Rules: rules, Code: sync.OnceValue(func() *code.Decoder { return code.NewDecoder(rules()) }),
	}
}
