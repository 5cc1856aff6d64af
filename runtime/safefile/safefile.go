// Package safefile replaces the content of files so that a failure leaves what was there.
//
// A file is rewritten in place, and not renamed over. So it keeps its links, owner, mode and
// attributes, whoever has it open sees the new content, and its folder need not be writable.
// The part that makes it longer is written first, since that is what a full disk or a quota
// refuses. The rest then overwrites the old content, which is put back if that fails.
package safefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// maxHeld bounds the memory of a File. With more than this to write, it commits by itself.
const maxHeld = 64 << 20

// A File keeps its old content until Commit, and holds in memory what is written before that.
// With nothing to lose, as for a new file, a device or a pipe, writes go straight through.
type File struct {
	file *os.File
	// stale is set while the file has its old content.
	stale bool
	held  []byte
	// err is the failure of Commit, after which nothing is written.
	err error
}

// Write is os.WriteFile, except that after an error the path is as it was.
func Write(path string, content []byte) error {
	_, absent := os.Lstat(path)
	f, err := Create(path)
	if err != nil {
		return err
	}
	if f.stale {
		f.held = content
	} else if _, err = f.Write(content); err != nil {
		_ = f.file.Truncate(0) // It was empty, or is no regular file.
	}
	if err = cmp.Or(err, f.Commit(), f.Close()); err != nil && errors.Is(absent, fs.ErrNotExist) {
		return errors.Join(err, os.Remove(path))
	}
	return err
}

// Create opens a file to be replaced, or makes it.
func Create(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	return Replace(file), nil
}

// Replace takes a file that has just been opened for writing.
func Replace(file *os.File) *File {
	info, err := file.Stat()
	return &File{file: file, stale: err == nil && info.Mode().IsRegular() && info.Size() > 0}
}

// Continue takes a file that is only to be written on from where it is, such as standard output.
func Continue(file *os.File) *File { return &File{file: file} }

// Fd returns the descriptor.
func (f *File) Fd() uintptr { return f.file.Fd() }

// Stale reports whether the file still has its old content.
func (f *File) Stale() bool { return f.stale }

// Holds reports whether something has been written that is waiting for Commit.
func (f *File) Holds() bool { return len(f.held) > 0 }

func (f *File) Write(p []byte) (int, error) {
	switch {
	case f.err != nil:
		return 0, f.err
	case !f.stale:
		return writeAll(f.file, p)
	}
	if f.held = append(f.held, p...); len(f.held) > maxHeld && f.Commit() != nil {
		return 0, f.err
	}
	return len(p), nil
}

// writeAll waits for room in a pipe that another process has made non-blocking, as Node.js does with its standard output.
func writeAll(file *os.File, p []byte) (written int, err error) {
	for {
		n, err := file.Write(p[written:])
		if written += n; !errors.Is(err, unix.EAGAIN) {
			return written, err
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}, -1) // The next write reports any failure.
	}
}

// Commit puts all that has been written so far in the place of the old content.
func (f *File) Commit() error {
	if f.stale && f.err == nil {
		f.err = overwrite(f.file, f.held)
		f.stale, f.held = f.err != nil, nil
	}
	return f.err
}

// Close drops what has not been committed.
func (f *File) Close() error { return f.file.Close() }

func overwrite(file *os.File, content []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	old, err := readStart(file, min(info.Size(), int64(len(content))))
	if err != nil {
		return fmt.Errorf("reading %s, to restore it should the write fail: %w", file.Name(), err)
	}
	touched := 0
	if _, err = file.WriteAt(content[len(old):], int64(len(old))); err == nil {
		touched, err = file.Write(content[:len(old)])
	}
	if err == nil {
		err = file.Sync() // A network file system tells of a full disk only now.
	}
	if err != nil {
		shortened := file.Truncate(info.Size())
		_, restored := file.WriteAt(old[:touched], 0)
		return errors.Join(err, shortened, restored)
	}
	_, err = file.Seek(int64(len(content)), 0)
	return cmp.Or(err, file.Truncate(int64(len(content))))
}

// readStart opens the file anew, since it was opened for writing alone, as a FIFO must be.
func readStart(file *os.File, size int64) ([]byte, error) {
	reader, err := os.Open(fmt.Sprint("/proc/self/fd/", file.Fd()))
	if errors.Is(err, fs.ErrNotExist) { // --fmt works without /proc.
		reader, err = os.Open(file.Name())
	}
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer reader.Close()
	start := make([]byte, size)
	_, err = reader.ReadAt(start, 0)
	return start, err
}
