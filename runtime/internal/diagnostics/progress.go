package diagnostics

import (
	"fmt"
	"io"
	"os"
	"sync"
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

// ShowProgress has a terminal say what sonde is busy with, from when that has taken a second until done is called.
// Steps that follow at once on each other count as one wait. The format takes the count, unless that is nil.
func (l *Log) ShowProgress(format string, count func() int64) (done func()) {
	terminal := l.ProgressTerminal()
	if terminal == nil {
		return func() {}
	}
	return l.progress.show(terminal, time.Second, func() string {
		if count == nil {
			return format
		}
		return fmt.Sprintf(format, count())
	})
}

const eraseLine = "\r\x1b[K"

// A progressLine is for one step at a time.
type progressLine struct {
	started, ended time.Time

	mu sync.Mutex
	// shownOn is nil while the line is blank.
	shownOn io.Writer
}

func (p *progressLine) show(terminal io.Writer, quietFor time.Duration, text func() string) (done func()) {
	if time.Since(p.ended) > quietFor/5 {
		p.started = time.Now()
	}
	stop, started := make(chan struct{}), p.started
	var running sync.WaitGroup
	running.Go(func() {
		for delay := max(quietFor-time.Since(started), quietFor/20); ; delay = quietFor / 5 {
			select {
			case <-stop:
				return
			case <-time.After(delay):
			}
			p.without(func() {
				fmt.Fprintf(terminal, "%s (%d s)", text(), time.Since(started)/time.Second)
				p.shownOn = terminal
			})
		}
	})
	return func() {
		close(stop)
		running.Wait()
		p.without(func() { p.ended = time.Now() })
	}
}

// without erases the line, and keeps it from coming back while write runs.
func (p *progressLine) without(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shownOn != nil {
		fmt.Fprint(p.shownOn, eraseLine)
	}
	p.shownOn = nil
	write()
}
