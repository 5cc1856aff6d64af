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

// A series writes each window to a file that is named by its start. A file has a hidden name until
// it is whole, and never takes the place of another.
type series struct {
	pattern string
	// owner may be nil.
	owner *child.User

	// These are nil between windows.
	folder, file *os.File
	name         string
}

func isPattern(path string) bool { return strings.Contains(path, "%") }

// Begin leaves open a window that is, so the first can be tried before the run and named when that starts.
func (s *series) Begin(start time.Time) (err error) {
	path := string(strftime.Append(nil, s.pattern, start))
	if s.name = filepath.Base(path); s.folder != nil && s.folder.Name() == filepath.Dir(path) {
		return nil
	}
	if err = s.Close(); err == nil {
		s.folder, err = s.openFolder(filepath.Dir(path))
	}
	if err != nil {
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

func (s *series) Write(p []byte) (int, error) { return s.file.Write(p) }

// End gives the file its name. If that is taken, as when windows are shorter than the pattern tells apart, it gets a number.
func (s *series) End() error {
	if s.file == nil {
		return nil
	}
	err, folder := s.file.Sync(), int(s.folder.Fd())
	stem, extension, _ := strings.Cut(s.name, ".")
	for name, number := s.name, 2; err == nil; number++ {
		if err = unix.Linkat(folder, s.file.Name(), folder, name, 0); err == nil {
			return s.Close()
		} else if errors.Is(err, unix.EEXIST) {
			name, err = strings.TrimSuffix(fmt.Sprint(stem, "_", number, ".", extension), "."), nil
		}
	}
	return errors.Join(fmt.Errorf("-o: write %s: %w", filepath.Join(s.folder.Name(), s.name), err), s.Close())
}

// Close removes the hidden name, and with it a window that has not ended.
func (s *series) Close() (err error) {
	if s.file != nil {
		err = errors.Join(unix.Unlinkat(int(s.folder.Fd()), s.file.Name(), 0), s.file.Close())
	}
	if s.folder != nil {
		err = errors.Join(err, s.folder.Close())
	}
	s.folder, s.file = nil, nil
	return err
}
