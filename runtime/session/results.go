package session

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/child"
	"sonde/runtime/internal/fdpoll"
	"sonde/runtime/safefile"
)

// results is where a run's output goes. The event loop may use it only while the output's queue is empty.
type results struct {
	file *safefile.File
	// series, unless nil, takes the results in that file's place.
	series *series
	// readerGone is closed when the file is a pipe that nobody reads any more.
	readerGone <-chan struct{}
	// iterated is set once an iterator has written.
	iterated bool
	// captured, unless nil, takes the results and the messages in their place.
	captured *bytes.Buffer
}

// openResults creates the file at path, or takes standard output if there is none.
func openResults(path string, owner *child.User) (*results, error) {
	r, file := &results{file: safefile.Continue(os.Stdout)}, os.Stdout
	if path != "" {
		var err error
		if file, err = createFor(path, owner); err != nil {
			return nil, fmt.Errorf("-o: %w", err)
		}
		r.file = safefile.Replace(file)
	}
	if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		r.readerGone = fdpoll.Ready(int(file.Fd()), 0)
	}
	return r, nil
}

// openResults does nothing the second time.
func (o *runOutput) openResults() (err error) {
	if o.results != nil {
		return nil
	}
	if o.options.Every == 0 || !isPattern(o.options.Output) {
		o.results, err = openResults(o.options.Output, o.options.user)
		return err
	}
	o.results = &results{file: safefile.Continue(os.Stdout), series: &series{pattern: o.options.Output, owner: o.options.user}}
	return o.results.series.try()
}

func (r *results) destination() io.Writer {
	if r.series != nil {
		return r.series
	}
	return r.file
}

func (o *runOutput) closeResults() error {
	if o.results == nil {
		return nil
	}
	return o.results.Close()
}

func (o *runOutput) readerGone() <-chan struct{} { return o.results.readerGone }

// commit follows each batch of events. The first that has results puts them in the place of an earlier
// run's, so that a run that is refused, is killed or finds the disk full does not cost those.
func (r *results) commit(hasResults bool) error {
	if (hasResults || r.iterated) && r.file.Holds() {
		return r.file.Commit()
	}
	return nil
}

// createFor gives away only a regular file with no other name, reached through no link: the
// owner may have prepared the path.
func createFor(path string, owner *child.User) (*os.File, error) {
	if owner == nil {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_CLOEXEC, Mode: 0o666, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("%s is a link or leads through one, which --user does not follow", path)
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	var stat unix.Stat_t
	switch err = unix.Fstat(int(file.Fd()), &stat); {
	case err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG:
	case stat.Nlink > 1:
		err = fmt.Errorf("%s has another name, so --user does not give it away", path)
	default:
		err = file.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// to returns a writer that writes to file unless output is being captured.
func (r *results) to(file io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if r.captured != nil {
			return r.captured.Write(p)
		}
		return file.Write(p)
	})
}

func (r *results) Close() error {
	if r.series != nil {
		return r.series.Close()
	}
	if r.file.Fd() == os.Stdout.Fd() {
		return nil
	}
	return r.file.Close()
}
