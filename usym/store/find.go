package store

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sonde/usym/elffile"
	"sonde/usym/guarded"
	"sonde/usym/procfs"
)

// maxKeys bounds the paths under which one file is recognised without opening it.
const maxKeys = 16

// maxTimestampLag is the slowest tick that a kernel can be built with.
const maxTimestampLag = 10 * time.Millisecond

// getInodeGeneration is FS_IOC_GETVERSION, which is the same on x86-64 and arm64.
const getInodeGeneration = 0x80087601

var errReplaced = errors.New("another file has taken its place")

// Mapping is what the kernel says of a file that a process maps.
type Mapping struct {
	// Thread is the thread that has the mapping.
	Thread int
	// Ancestors are the nearest parents, whose views stand in once the process is gone.
	Ancestors  [3]int
	Start, End uint64
	Path       string
	// Device tells files apart, but is never compared with stat's, which overlayfs changes.
	Device, Inode uint64
	// Generation is zero if it is unknown.
	Generation uint64
	// Time is when the file was mapped, by CLOCK_MONOTONIC. It is zero for a
	// mapping that is known to exist now.
	Time uint64
}

type mappingKey struct {
	device, inode, generation uint64
	path                      string
}

func (s Mapping) key() mappingKey { return mappingKey{s.Device, s.Inode, s.Generation, s.Path} }

// A version tells one content of a file from another.
type version struct {
	device, inode           uint64
	size, modified, changed int64
}

// versionFrom takes the results of a Stat.
func versionFrom(info fs.FileInfo, err error) (version, error) {
	if err != nil {
		return version{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return version{stat.Dev, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}, nil
}

// openWithVersion opens a path as sonde sees it.
func openWithVersion(path string) (*guarded.File, version, error) {
	descriptor, err := (*elffile.View)(nil).OpenRegular(path)
	if err != nil {
		return nil, version{}, err
	}
	at, err := versionFrom(descriptor.Stat())
	if err != nil {
		descriptor.Close()
		return nil, version{}, err
	}
	return descriptor, at, nil
}

// Find returns the file behind a mapping. One that cannot be had is a File
// too, with a path and no names.
func (s *Store) Find(seen Mapping) *File {
	key := seen.key()
	if f := s.byMapping[key]; f != nil && f.matches(seen) {
		s.touch(f)
		return f
	}
	// A file that could not be had at an earlier mapping is filled in, if it has not changed since.
	f, sought := s.missing.Get(key)
	descriptor, at, err := open(seen)
	if !sought || f.version != (version{}) || err == nil && seen.Time != 0 && since(at.changed, f.seen.Time) {
		f = &File{Path: seen.Path, store: s, seen: seen}
	}
	if err != nil {
		f.problem, f.tried = err, true
		s.missing.Add(key, f)
		s.counters.missing++
		return f
	}
	s.missing.Remove(key)
	f = s.adopt(descriptor, at, f)
	if seen.Time != 0 {
		f.validFrom = min(f.validFrom, seen.Time)
	}
	if len(f.keys) < maxKeys && s.byMapping[key] != f {
		f.keys, s.byMapping[key] = append(f.keys, key), f
	}
	f.searchContainer(seen)
	if seen.Time != 0 && !s.options.Late {
		f.preload()
	}
	return f
}

// KeepOpen counts a mapping as a use of its file, if that is open. A program that keeps being run then keeps its tables.
func (s *Store) KeepOpen(seen Mapping) {
	if f := s.byMapping[seen.key()]; f != nil {
		s.touch(f)
	}
}

// matches reports whether an open file with a mapping's numbers is the file that was seen.
func (f *File) matches(seen Mapping) bool {
	switch {
	case f.OverwrittenBy(seen.Time):
		return false
	case seen.Time != 0:
		return f.validFrom <= seen.Time || !since(f.version.changed, seen.Time)
	case unix.Major(seen.Device) != 0:
		return true
	}
	// /proc has no generations, and btrfs and overlayfs can repeat inode numbers on one such device.
	mapped, err := versionFrom(guarded.Stat(procfs.MappedFile(seen.Thread, seen.Start, seen.End)))
	return err != nil || mapped == f.version
}

// OverwrittenBy reports whether an open file may have lost its contents by a time, or by now if that is zero.
func (f *File) OverwrittenBy(time uint64) bool {
	// One look at the file serves all the times before it, of which a batch of records has many.
	if f.descriptor != nil && (time == 0 || time >= f.unchangedAt) {
		now := procfs.Now()
		if !f.unchanged() {
			return true
		}
		f.unchangedAt = now
	}
	return false
}

// adopt gives an open descriptor to the File that has its version, or else to fresh.
func (s *Store) adopt(descriptor *guarded.File, at version, fresh *File) *File {
	f, known := s.byVersion.Get(at)
	if !known {
		f = fresh
	}
	s.install(f, descriptor, at)
	return f
}

func (s *Store) install(f *File, descriptor *guarded.File, at version) {
	if f.descriptor != nil {
		descriptor.Close()
	} else {
		f.descriptor, f.version, f.problem, f.validFrom = descriptor, at, nil, procfs.Now()
		s.counters.opened++
	}
	s.byVersion.Add(at, f)
	s.touch(f)
}

func (s *Store) touch(f *File) {
	if _, probed := s.probed[f]; !probed && !f.evicting {
		f.wanted = true
		s.open.Add(f, struct{}{})
	}
}

// reopen tries once to open a closed file where it was last seen.
func (s *Store) reopen(f *File) {
	f.tried = true
	if f.version == (version{}) && f.seen.Time == 0 {
		return // there is nothing to check a candidate against
	}
	seen := f.seen
	if f.version != (version{}) {
		seen.Time = 0 // the version is the better check
	}
	if seen.Path == "" {
		seen.Path, seen.Inode = f.Path, f.version.inode
	}
	descriptor, at, err := open(seen)
	if err != nil {
		f.problem = err
		return
	}
	if f.version != (version{}) && !f.sameVersion(descriptor, at) {
		descriptor.Close()
		f.problem = fmt.Errorf("%s: %w", f.Path, errReplaced)
		return
	}
	s.install(f, descriptor, at)
	f.searchContainer(seen)
}

// sameVersion reports whether a descriptor has the contents that f had before it was closed.
func (f *File) sameVersion(descriptor *guarded.File, at version) bool {
	if at.size != f.version.size || at.modified != f.version.modified {
		return false
	}
	if at.changed == f.version.changed || f.buildID == "" {
		return true
	}
	image, err := elffile.New(descriptor, f.Path)
	return err == nil && image.BuildID() == f.buildID
}

// searchContainer finds the debug file of a file that was seen in another view than sonde's.
func (f *File) searchContainer(seen Mapping) {
	if f.debugSought {
		return
	}
	if ours, _ := versionFrom(guarded.Stat(f.Path)); ours == f.version && !hasOwnRoot(seen.Thread) {
		return
	}
	for view := range views(seen) {
		f.seekDebugFile(view)
		return
	}
}

func hasOwnRoot(thread int) bool {
	ours, _ := os.Stat("/")
	theirs, err := guarded.Stat(procfs.Root(thread))
	return err == nil && !os.SameFile(ours, theirs)
}

// open finds the file of a mapping, and returns it only if it is the one that was mapped.
func open(seen Mapping) (*guarded.File, version, error) {
	var problem error
	for c := range candidates(seen) {
		if c.err == nil {
			var at version
			if at, c.err = verify(c, seen); c.err == nil {
				return c.file, at, nil
			}
			// A file of generated code is written all the time.
			if errors.Is(c.err, errOverwritten) {
				if isELF, known := startsAsELF(c.file); known && !isELF {
					c.err = fmt.Errorf("%s: %w", seen.Path, elffile.ErrNotELF)
				}
			}
			c.file.Close()
		}
		if errors.Is(c.err, guarded.ErrStalled) { // The other places are ways to the same file.
			return nil, version{}, fmt.Errorf("%s: %w", seen.Path, guarded.ErrStalled)
		}
		if problem == nil && !c.mapped {
			problem = c.err
		}
	}
	return nil, version{}, problem
}

type candidate struct {
	file *guarded.File
	err  error
	// mapped says that the file came from the process, not from a path.
	mapped bool
}

// candidates opens each place where a file may be, the surest first.
func candidates(seen Mapping) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		try := func(view *elffile.View, path string, mapped bool) bool {
			file, err := view.OpenRegular(path)
			return yield(candidate{file, err, mapped})
		}
		if !try(nil, procfs.MappedFile(seen.Thread, seen.Start, seen.End), true) {
			return
		}
		for view := range views(seen) {
			if !try(view, seen.Path, false) {
				return
			}
		}
		if !try(nil, seen.Path, false) || !try(nil, procfs.Folder(seen.Thread)+"/exe", true) {
			return
		}
		// The mapping may have been split or joined since it was recorded.
		thread, regions := procfs.Maps(seen.Thread)
		for _, r := range regions {
			if r.Inode == seen.Inode && r.Device == seen.Device {
				try(nil, procfs.MappedFile(thread, r.Start, r.End), true)
				return
			}
		}
	}
}

// views lists the views of a mapping's process and ancestors, those that are alive.
func views(seen Mapping) iter.Seq[*elffile.View] {
	return func(yield func(*elffile.View) bool) {
		for _, pid := range append([]int{seen.Thread}, seen.Ancestors[:]...) {
			view, err := elffile.OpenView(pid)
			if err != nil {
				continue
			}
			more := yield(view)
			view.Close()
			if !more {
				return
			}
		}
	}
}

func verify(c candidate, seen Mapping) (version, error) {
	at, err := versionFrom(c.file.Stat())
	switch {
	case err != nil:
		return at, err
	case at.inode != seen.Inode && (!c.mapped || !stillMapped(seen)), !sameGeneration(c.file, seen.Generation):
		return at, fmt.Errorf("%s: %w", seen.Path, errReplaced)
	// Deleting or renaming a file moves only its change time. And a process that
	// still maps a file, now that its version has been read, runs that version.
	case seen.Time != 0 && since(at.changed, seen.Time) && (!c.mapped || since(at.modified, seen.Time)) && !stillMapped(seen):
		return at, fmt.Errorf("%s: %w", seen.Path, errOverwritten)
	}
	return at, nil
}

// stillMapped asks the process. Its answer also serves file systems whose stat
// shows other inode numbers than their mappings do, such as some overlays.
func stillMapped(seen Mapping) bool {
	_, regions := procfs.Maps(seen.Thread)
	for _, r := range regions {
		if r.Holds(seen.Start) {
			return r.Inode == seen.Inode && r.Device == seen.Device
		}
	}
	return false
}

// sameGeneration tells a file from a later one that reuses its inode number, where the file system can.
func sameGeneration(file *guarded.File, recorded uint64) bool {
	if recorded == 0 {
		return true
	}
	generation, err := file.Ioctl(getInodeGeneration)
	return err != nil || uint32(generation) == uint32(recorded)
}

// since reports whether a file's timestamp may lie between a monotonic time and
// now. Timestamps lag by up to a tick of the kernel's clock. One in the future
// comes from another clock, and proves nothing.
func since(timestamp int64, monotonic uint64) bool {
	// In this order, a delay between the two clocks cannot make an older file look newer.
	elapsed := procfs.Now() - monotonic + uint64(maxTimestampLag)
	age := time.Now().UnixNano() - timestamp
	return age >= 0 && uint64(age) < elapsed
}
