package elffile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"sonde/usym/procfs"
)

var errNotRegular = errors.New("not a regular file")

// View is the file system as one process sees it. It stays usable after the
// process has exited, for as long as its mounts last. A nil *View is sonde's own.
type View struct {
	root int
	// namespace is held because the last process to leave it unmounts everything.
	namespace int
}

// OpenView returns the view of a process, or of one thread given its id.
func OpenView(pid int) (*View, error) {
	root, err := unix.Open(procfs.Root(pid), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening the root folder of process %d: %w", pid, err)
	}
	namespace, err := unix.Open(procfs.Folder(pid)+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		unix.Close(root)
		return nil, fmt.Errorf("opening the mount namespace of process %d: %w", pid, err)
	}
	return &View{root, namespace}, nil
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

// Reopen returns a second descriptor for an open file.
func Reopen(file *os.File) (*os.File, error) {
	return (*View)(nil).OpenRegular(descriptorPath(int(file.Fd())))
}

// OpenRegular opens a regular file for reading. Symbolic links cannot lead out
// of the view. A FIFO or a device is refused unopened, since opening one can
// block or have effects.
func (v *View) OpenRegular(path string) (*os.File, error) {
	fd, err := v.openRegular(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (v *View) openRegular(path string) (int, error) {
	handle, err := v.locate(path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return -1, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return -1, errNotRegular
	}
	// Without O_NONBLOCK, the holder of a lease could stall the call.
	return unix.Open(descriptorPath(handle), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
}

// locate returns an O_PATH descriptor.
func (v *View) locate(path string) (fd int, err error) {
	const flags = unix.O_PATH | unix.O_CLOEXEC
	if v == nil {
		return unix.Open(path, flags, 0)
	}
	// EAGAIN means that a rename or mount anywhere raced with a "..".
	for range 8 {
		fd, err = unix.Openat2(v.root, path, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
