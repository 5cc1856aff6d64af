// Package store keeps the files that traced processes map, and names places in them.
//
// There is one File for each distinct file. It is opened when first seen, while
// the process that maps it is likely to be alive, and is checked against what
// the kernel said of it. Only so many stay open: before one is closed, the names
// of its held frames are read. Nothing here is safe for concurrent use, except
// the elffile.File that File.Open returns.
package store

import (
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/internal/debuginfod"
	"sonde/usym/internal/symindex"
	"sonde/usym/procfs"
)

const (
	defaultMaxOpen = 400
	// maxRemembered bounds the files that are recognised again after being closed.
	maxRemembered = 4096
	// maxTableBytes bounds the memory of symbol tables and debug information.
	maxTableBytes = 512 << 20
	maxWarnings   = 32
)

// Options configures a Store.
type Options struct {
	Cache CacheMode
	// Demangle turns C++ and Rust symbols into their source form.
	Demangle bool
	// Lines adds source lines and inlined functions to names.
	Lines bool
	// Sparing is for a long run. It leaves out the lines that only DWARF has, and keeps the names of held frames, not whole tables of them.
	Sparing bool
	// Late says that mappings are told of too late to save the symbols of a program that is being rebuilt.
	Late bool
	// DebugFolders are searched for separate debug files.
	DebugFolders []string
	// Names and Rules open the tables that a language's runtime keeps in a file. Either
	// may be nil, or return nil. Rules tell where functions start that have no name.
	Names func(*elffile.File) Namer
	Rules cfi.OpenSource
	// Warn is told once of each file that a name was wanted from and that could
	// not be read, and of downloads that fail.
	Warn func(message string)
	// MaxOpen bounds the open files, each of which may have debug files open too. Zero is the default.
	MaxOpen int
}

// A Namer is the table in which a language's runtime keeps the names of a file's functions.
type Namer = symindex.Namer

// Store holds files and their names.
type Store struct {
	options Options
	// open holds the files with a descriptor, except those of probes.
	open      *simplelru.LRU[*File, struct{}]
	probed    map[*File]struct{}
	byMapping map[mappingKey]*File
	byVersion *simplelru.LRU[version, *File]
	missing   *simplelru.LRU[mappingKey, *File]
	vdso      *File
	// server is nil unless debuginfod is in use.
	server   *debuginfod.Client
	cache    nameCache
	counters counters
}

type counters struct {
	opened, closed, missing, unreadable uint64
	tables, named, unnamed              uint64
}

// New returns an empty store. It uses debuginfod if DEBUGINFOD_URLS is set.
func New(options Options) *Store {
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	if options.MaxOpen <= 0 {
		options.MaxOpen = defaultMaxOpen
	}
	s := &Store{
		options:   options,
		probed:    map[*File]struct{}{},
		byMapping: map[mappingKey]*File{},
		server:    debuginfod.FromEnvironment(),
		cache:     nameCache{mode: options.Cache},
	}
	// NewLRU fails only for a size below one.
	s.open, _ = simplelru.NewLRU(options.MaxOpen, func(f *File, _ struct{}) { f.evict() })
	s.byVersion, _ = simplelru.NewLRU[version, *File](maxRemembered, nil)
	s.missing, _ = simplelru.NewLRU[mappingKey, *File](maxRemembered, nil)
	return s
}

// Add takes in the file of a probe, which then stays open. The caller keeps its own hold on image.
func (s *Store) Add(image *elffile.File) (*File, error) {
	descriptor, at, err := openWithVersion(image.KernelPath())
	if err != nil {
		return nil, err
	}
	// Name it as a process that maps it would: absolute, and with no links.
	path, err := os.Readlink(image.KernelPath())
	if err != nil {
		path = image.Path
	}
	f := s.adopt(descriptor, at, &File{Path: strings.TrimSuffix(path, procfs.Deleted), store: s})
	s.probed[f] = struct{}{}
	s.open.Remove(f)
	if image.View != nil {
		f.seekDebugFile(image.View)
	}
	if s.server != nil {
		f.debugFile() // starts its download
	}
	f.preload()
	return f, nil
}

// CloseUnused closes the files that are not in use and were not wanted since
// the last call, so that a deleted file's space and an idle mount are let go.
func (s *Store) CloseUnused(inUse func(*File) bool) {
	for _, f := range s.open.Keys() {
		if !f.wanted && !inUse(f) && (s.server == nil || !s.server.Pending(f.buildID)) {
			s.open.Remove(f)
		}
		f.wanted = false
	}
	s.trimTables(nil)
}

// trimTables closes the least recently used files while tables are over budget.
func (s *Store) trimTables(keep *File) {
	total := 0
	files := s.open.Keys()
	for _, f := range files {
		total += f.tableBytes()
	}
	for _, f := range files {
		if size := f.tableBytes(); total > maxTableBytes && size > 0 && f != keep {
			total -= size
			s.open.Remove(f)
		}
	}
}

// Close closes every file.
func (s *Store) Close() {
	if s.server != nil {
		s.server.Close()
	}
	for _, f := range s.open.Keys() {
		f.release()
	}
	for f := range s.probed {
		f.release()
	}
}

// Counters lists what the store has done, for --stats.
func (s *Store) Counters() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		c := &s.counters
		_ = yield("files.opened", c.opened) && yield("files.closed", c.closed) &&
			yield("files.missing", c.missing) && yield("files.unreadable", c.unreadable) &&
			yield("symbols.tables", c.tables) && yield("symbols.named", c.named) && yield("symbols.unnamed", c.unnamed) &&
			yield("symbols.cache_hits", s.cache.hits) && yield("symbols.cache_misses", s.cache.misses) &&
			yield("symbols.cache_entries", uint64(s.cache.entries))
	}
}

// warn reports a file's first problem.
func (s *Store) warn(f *File, err error) {
	if f.warned {
		return
	}
	f.warned = true
	s.counters.unreadable++
	switch {
	case s.counters.unreadable > maxWarnings:
	case s.counters.unreadable == maxWarnings:
		s.options.Warn("more files cannot be read for symbols; --stats counts them")
	default:
		s.options.Warn(fmt.Sprintf("cannot read symbols: %v", err))
	}
}
