package elffile

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"sonde/usym/guarded"
	"sonde/usym/procfs"
)

// View is the file system as one process sees it. It stays usable after the
// process has exited, for as long as its mounts last. A nil *View is sonde's own.
type View struct {
	root int
	// namespace is held because the last process to leave it unmounts everything.
	namespace int
}

// OpenView returns the view of a process, or of one thread given its id.
func OpenView(pid int) (*View, error) {
	view, err := openView(pid)
	if errors.Is(err, unix.ENOENT) {
		return openView(procfs.LiveThread(pid))
	}
	return view, err
}

func openView(pid int) (*View, error) {
	root, err := guarded.Locate(procfs.Root(pid))
	if err != nil {
		return nil, fmt.Errorf("opening the root folder of process %d: %w", pid, err)
	}
	namespace, err := guarded.Locate(procfs.Folder(pid) + "/ns/mnt")
	if err != nil {
		unix.Close(root)
		return nil, fmt.Errorf("opening the mount namespace of process %d: %w", pid, err)
	}
	return &View{root, namespace}, nil
}

// Same reports whether two views have one root, in one mount namespace.
func (v *View) Same(other *View) bool {
	same := func(a, b int) bool {
		var x, y unix.Statx_t
		const flags = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC
		return unix.Statx(a, "", flags, unix.STATX_INO, &x) == nil && unix.Statx(b, "", flags, unix.STATX_INO, &y) == nil &&
			x.Ino == y.Ino && x.Dev_major == y.Dev_major && x.Dev_minor == y.Dev_minor
	}
	return same(v.namespace, other.namespace) && same(v.root, other.root)
}

// Close releases the view. Files that were opened through it stay open.
func (v *View) Close() {
	if v != nil {
		unix.Close(v.root)
		unix.Close(v.namespace)
		v.root, v.namespace = -1, -1 // files keep a pointer to their view
	}
}

// Open opens an ELF file.
func (v *View) Open(path string) (*File, error) {
	file, err := v.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f, err := New(file, path)
	if err != nil {
		file.Close()
		return nil, err
	}
	f.View = v
	return f, nil
}

// OpenRegular opens a regular file for reading. Symbolic links cannot lead out of the view.
func (v *View) OpenRegular(path string) (*guarded.File, error) { return v.openRegular(path, 0) }

// OpenNoFollow is OpenRegular for a path that must not end in a symbolic link.
func (v *View) OpenNoFollow(path string) (*guarded.File, error) {
	return v.openRegular(path, unix.O_NOFOLLOW)
}

func (v *View) openRegular(path string, moreFlags int) (*guarded.File, error) {
	if v == nil {
		return guarded.Open(path, func(flags int) (int, error) { return unix.Open(path, flags|moreFlags, 0) })
	}
	root := v.root // The view may be closed under a lookup that is stuck.
	return guarded.Open(path, func(flags int) (fd int, err error) {
		how := unix.OpenHow{Flags: uint64(flags | moreFlags), Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
		// EAGAIN means that a rename or mount anywhere raced with a "..".
		for range 8 {
			if fd, err = unix.Openat2(root, path, &how); !errors.Is(err, unix.EAGAIN) {
				break
			}
		}
		return fd, err
	})
}
