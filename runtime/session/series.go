package session

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/child"
	"sonde/runtime/internal/strftime"
)

// A series writes each window to a file that is named by its start. A file has a hidden name until it is whole, and never
// takes the place of another. It is made only when it is written, so that a run that is killed seldom leaves one behind.
type series struct {
	pattern string
	// owner may be nil.
	owner *child.User

	// path is that of the present window. The others are nil until it is written.
	path         string
	folder, file *os.File
}

func isPattern(path string) bool { return strings.Contains(path, "%") }

// try finds out before the run whether files can be made.
func (s *series) try() error {
	s.Begin(time.Now())
	return errors.Join(s.create(), s.Close())
}

func (s *series) Begin(start time.Time) { s.path = string(strftime.Append(nil, s.pattern, start)) }

// create does nothing the second time in a window.
func (s *series) create() (err error) {
	if s.file != nil {
		return nil
	}
	if s.folder, err = s.openFolder(filepath.Dir(s.path)); err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	hidden := ".sonde-" + rand.Text()
	fd, err := unix.Openat(int(s.folder.Fd()), hidden, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return errors.Join(fmt.Errorf("-o: create a file in %s: %w", s.folder.Name(), err), s.Close())
	}
	if s.file = os.NewFile(uintptr(fd), hidden); s.owner != nil {
		return s.file.Chown(int(s.owner.Uid), int(s.owner.Gid))
	}
	return nil
}

// openFolder makes one whose name has a time in it. With an owner, who may have prepared the path, it follows no link.
func (s *series) openFolder(path string) (*os.File, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC}
	if s.owner != nil {
		how.Resolve = unix.RESOLVE_NO_SYMLINKS
	} else if isPattern(filepath.Dir(s.pattern)) {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return nil, err
		}
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (s *series) Write(p []byte) (int, error) {
	if err := s.create(); err != nil {
		return 0, err
	}
	n, err := s.file.Write(p)
	if err != nil { // Its own message has the hidden name.
		err = fmt.Errorf("-o: write %s: %w", s.path, errors.Unwrap(err))
	}
	return n, err
}

// End gives the file its name. If that is taken, as when windows are shorter than the pattern tells apart, it gets a number.
func (s *series) End() error {
	if err := s.create(); err != nil {
		return err
	}
	err, name := s.file.Sync(), filepath.Base(s.path)
	extension := extensionOf(name)
	for free, number := name, 2; err == nil; number++ {
		if err = s.publish(free); err == nil {
			return s.Close()
		} else if errors.Is(err, unix.EEXIST) {
			free, err = fmt.Sprint(strings.TrimSuffix(name, extension), "_", number, extension), nil
		}
	}
	return errors.Join(fmt.Errorf("-o: write %s: %w", s.path, err), s.Close())
}

// extensionOf takes ".pb.gz" for one.
func extensionOf(name string) string {
	stem, isPacked := strings.CutSuffix(name, ".gz")
	if isPacked {
		return filepath.Ext(stem) + ".gz"
	}
	return filepath.Ext(name)
}

// publish has two ways, since FAT has no links, and NFS no rename that keeps what is there.
func (s *series) publish(name string) error {
	folder := int(s.folder.Fd())
	err := unix.Renameat2(folder, s.file.Name(), folder, name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		return unix.Linkat(folder, s.file.Name(), folder, name, 0)
	}
	return err
}

// Close removes the hidden name, and with it a window that has not ended.
func (s *series) Close() (err error) {
	if s.file != nil {
		if err = unix.Unlinkat(int(s.folder.Fd()), s.file.Name(), 0); errors.Is(err, unix.ENOENT) {
			err = nil
		}
		err = errors.Join(err, s.file.Close())
	}
	if s.folder != nil {
		err = errors.Join(err, s.folder.Close())
	}
	s.folder, s.file = nil, nil
	return err
}
