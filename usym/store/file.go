package store

import (
	"debug/elf"
	"errors"
	"fmt"
	"time"

	"sonde/usym/elffile"
	"sonde/usym/guarded"
)

var errOverwritten = errors.New("it may have been overwritten since it was mapped")

// File is one version of one file. It outlives its descriptor, and the file itself.
type File struct {
	// Path is the name under which the file was first seen.
	Path string

	store *Store
	// version is zero for a file that could never be opened.
	version version
	buildID string
	// validFrom is a time since which the open file is known to have had its version.
	validFrom uint64
	// unchangedAt is a time until which it is known to have kept it.
	unchangedAt uint64
	// seen is where to look for the file when it is closed, unless that was tried.
	seen  Mapping
	tried bool
	keys  []mappingKey

	descriptor  *guarded.File
	image       *elffile.File
	startsAsELF bool
	// problem says why there is no image.
	problem error
	// debug is the separate debug file, and shared the file that dwz made for it.
	debug, shared *elffile.File
	// debugProblem is why a debug file that was found could not be used.
	debugProblem error
	debugSought  bool
	tables       *tables

	held           map[place]heldFrame
	wanted, warned bool
	closedAt       time.Time
	// evicting keeps a file that is being closed from becoming recently used.
	evicting bool
}

// Open returns the file's contents, which the caller must close. It fails if
// the file cannot be had, is not an ELF file, or has been overwritten.
func (f *File) Open() (*elffile.File, error) {
	image, err := f.contents()
	if err != nil {
		return nil, err
	}
	return image.Hold(), nil
}

// IsELF reports whether the file starts as an ELF file does, if it can be had. It parses nothing.
func (f *File) IsELF() (isELF, known bool) {
	switch {
	case f.image != nil || f.startsAsELF:
		return true, true
	case f.descriptor == nil:
		return false, errors.Is(f.problem, elffile.ErrNotELF)
	}
	f.startsAsELF, known = startsAsELF(f.descriptor)
	return f.startsAsELF, known
}

// startsAsELF knows nothing of an empty file, which may be halfway through being written anew.
func startsAsELF(file *guarded.File) (isELF, known bool) {
	var magic [len(elf.ELFMAG)]byte
	n, _ := file.ReadAt(magic[:], 0)
	return string(magic[:]) == elf.ELFMAG, n > 0
}

// OpenDebug returns the file's separate debug file, which the caller must close, or nil.
func (f *File) OpenDebug() *elffile.File {
	if debug := f.debugFile(); debug != nil {
		return debug.Hold()
	}
	return nil
}

// BuildID returns the GNU build id in hexadecimal, or "".
func (f *File) BuildID() string {
	if f.buildID == "" && f.image == nil {
		f.contents() //nolint:errcheck // a file that cannot be read has no build id
	}
	return f.buildID
}

// Seen says where the file can be found now, in case it has been closed.
func (f *File) Seen(s Mapping) {
	if f.descriptor == nil && f.image == nil && s != f.seen {
		f.seen, f.tried = s, false
	}
}

// contents returns the parsed file, having made sure that it is still the one that was mapped.
func (f *File) contents() (*elffile.File, error) {
	if f == f.store.vdso {
		return f.image, f.problem
	}
	if f.descriptor == nil && !f.tried {
		f.store.reopen(f)
	}
	if f.descriptor == nil {
		return nil, f.problem
	}
	f.store.touch(f)
	if err := f.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	if f.image == nil && f.problem == nil {
		f.parse()
	}
	return f.image, f.problem
}

func (f *File) parse() {
	if f.image, f.problem = elffile.New(f.descriptor, f.Path); f.problem == nil {
		f.buildID = f.image.BuildID()
	}
}

func (f *File) unchanged() bool { return f.check() == nil }

// check makes sure that the open descriptor still has the contents that were mapped.
func (f *File) check() error {
	if f == f.store.vdso {
		return nil
	}
	now, err := versionFrom(f.descriptor.Stat())
	if err != nil || now == f.version {
		return err
	}
	// Renaming or deleting a file moves only its change time, but so can a copy that keeps times.
	if now.size != f.version.size || now.modified != f.version.modified || f.image != nil && f.image.BuildID() != f.buildID {
		return errOverwritten
	}
	f.version = now
	f.store.byVersion.Add(now, f)
	return nil
}

// evict reads the names that are still owed, and closes the file.
func (f *File) evict() {
	if _, probed := f.store.probed[f]; probed {
		return
	}
	f.evicting = true
	for at, p := range f.held {
		if p.name == nil {
			read := f.readName(at)
			f.held[at] = heldFrame{p.holds, &read}
		}
	}
	f.evicting = false
	f.release()
	f.closedAt = time.Now()
	f.store.counters.closed++
}

// IsOpen reports whether the store has the file's descriptor.
func (f *File) IsOpen() bool { return f.descriptor != nil }

// ClosedFor returns how long ago the store has closed the file, or zero if it has not or has opened it again.
func (f *File) ClosedFor() time.Duration {
	if f.descriptor != nil || f.closedAt.IsZero() {
		return 0
	}
	return time.Since(f.closedAt)
}

func (f *File) release() {
	if f.image != nil {
		f.image.Close()
	} else {
		f.descriptor.Close()
	}
	for _, file := range []*elffile.File{f.debug, f.shared} {
		if file != nil {
			file.Close()
		}
	}
	f.tables.close()
	// With the descriptor gone, the kernel may give its numbers to another file.
	for _, key := range f.keys {
		if f.store.byMapping[key] == f {
			delete(f.store.byMapping, key)
		}
	}
	f.descriptor, f.image, f.debug, f.shared = nil, nil, nil, nil
	f.tables, f.keys, f.problem = nil, nil, nil
	f.debugSought, f.tried = false, false
}
