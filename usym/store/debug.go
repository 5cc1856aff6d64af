package store

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"sonde/usym/elffile"
)

func (s *Store) debugSearch(view *elffile.View) elffile.DebugSearch {
	return elffile.DebugSearch{View: view, Folders: s.options.DebugFolders}
}

// debugFile returns the file's separate debug file, or nil. It never waits for a download.
func (f *File) debugFile() *elffile.File {
	f.seekDebugFile(nil)
	if server := f.store.server; server != nil && f.debug == nil && f.lacksDebugInfo() {
		f.debug = server.Open(f.buildID)
	}
	return f.debug
}

func (f *File) lacksDebugInfo() bool {
	if f.image == nil || f.buildID == "" || f == f.store.vdso {
		return false
	}
	return f.image.Section(".symtab") == nil || f.store.options.Lines && f.image.Section(".debug_info") == nil
}

// seekDebugFile looks on disk, once. A container's view may not last, so what
// is found there is opened at once, whether or not it will be needed.
func (f *File) seekDebugFile(view *elffile.View) {
	if f.debugSought {
		return
	}
	image, err := f.contents()
	if err != nil {
		return
	}
	f.debugSought = true
	search := f.store.debugSearch(view)
	search.Unusable = func(err error) { f.debugProblem = err }
	if f.debug = image.DebugFile(search); f.debug != nil {
		f.debugProblem = nil
	}
	if view != nil && f.store.options.Lines {
		f.shared = f.described().SharedDebugFile(f.store.debugSearch(view))
	}
}

// described returns the file that has the DWARF, if any has.
func (f *File) described() *elffile.File {
	if f.debug != nil && f.image.Section(".debug_info") == nil {
		return f.debug
	}
	return f.image
}

// openShared returns the file that dwz made, which the caller must close, or nil.
func (f *File) openShared() *elffile.File {
	if f.shared != nil {
		return f.shared.Hold()
	}
	shared := f.described().SharedDebugFile(f.store.debugSearch(nil))
	if _, id := f.described().SharedDebugLink(); shared == nil && id != "" && f.store.server != nil {
		return f.store.server.Open(id)
	}
	return shared
}

// AwaitDownloads blocks until debuginfod has answered for every file that a frame
// is held in, or ctx ends. If terminal is not nil, a line on it shows the progress.
// It alone may be called alongside the store's other methods.
func (s *Store) AwaitDownloads(ctx context.Context, terminal io.Writer) {
	if s.server != nil {
		s.server.Wait(ctx, terminal)
	}
}

// takeDownloads has the files whose debug information has arrived read again.
func (s *Store) takeDownloads() {
	if s.server == nil {
		return
	}
	for _, result := range s.server.Finished() {
		if result.Err != nil {
			s.options.Warn(fmt.Sprintf("debuginfod: %v", result.Err))
		}
		for _, f := range slices.AppendSeq(s.open.Keys(), maps.Keys(s.probed)) {
			if f.tables == nil || !f.unchanged() {
				continue
			}
			if _, shared := f.described().SharedDebugLink(); result.BuildID == f.buildID || result.BuildID == shared {
				f.tables.close()
				f.tables = nil
				s.cache.reset()
			}
		}
	}
}
