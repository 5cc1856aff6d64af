package diagnostics

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// IsTerminal reports whether a file is one.
func IsTerminal(file interface{ Fd() uintptr }) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// ProgressTerminal returns where progress is to be shown, or nil.
func (l *Log) ProgressTerminal() io.Writer {
	if l.Quiet || !IsTerminal(os.Stderr) {
		return nil
	}
	return os.Stderr
}

// ShowProgress calls work. If that takes long, a terminal shows a count meanwhile.
func (l *Log) ShowProgress(format string, count func() int64, work func()) {
	if terminal := l.ProgressTerminal(); terminal != nil {
		withProgress(terminal, time.Second, format, count, work)
	} else {
		work()
	}
}

const eraseLine = "\r\x1b[K"

// withProgress keeps a line of the terminal up to date once work has outlasted quietFor, and erases it afterwards.
func withProgress(terminal io.Writer, quietFor time.Duration, format string, count func() int64, work func()) {
	done, erased := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(erased)
		for delay, last := quietFor, ""; ; delay, last = quietFor/5, eraseLine {
			select {
			case <-done:
				fmt.Fprint(terminal, last)
				return
			case <-time.After(delay):
				fmt.Fprintf(terminal, eraseLine+format, count())
			}
		}
	}()
	work()
	close(done)
	<-erased
}
