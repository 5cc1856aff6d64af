package repl

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/chzyer/readline"
)

// HasTerminal reports whether a person is typing, and watching.
func HasTerminal() bool {
	return readline.IsTerminal(int(os.Stdin.Fd())) && readline.IsTerminal(int(os.Stdout.Fd()))
}

// A Console carries all output. On a terminal it keeps that output above the line being
// typed or the map being watched, and keeps a flood from holding up the prompt.
type Console struct {
	Stdout, Stderr io.Writer

	mu sync.Mutex
	// screen redraws the line editor around each write. It is nil while there is no editor.
	screen io.Writer
	// partial is the start of a line. The editor would erase it, so it waits for its end.
	partial []byte
	// waiting is set while a call of breakLine is due.
	waiting bool
	// frame is the text below the output that :watch redraws.
	frame string
	limit limiter
}

// NewConsole returns a console on the standard streams.
func NewConsole() *Console {
	c := &Console{}
	c.Stdout, c.Stderr = stream{c, os.Stdout}, stream{c, os.Stderr}
	return c
}

type stream struct {
	*Console
	file *os.File
}

func (s stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.screen == nil {
		return s.file.Write(text)
	}
	s.partial = append(s.partial, text...)
	end := bytes.LastIndexByte(s.partial, '\n') + 1
	if end < len(s.partial) && !s.waiting {
		s.waiting = true
		time.AfterFunc(partialDelay, s.breakLine)
	}
	err := s.show(s.limit.admit(s.partial[:end], time.Now()), s.frame)
	s.partial = append(s.partial[:0], s.partial[end:]...)
	return len(text), err
}

// partialDelay is how long the start of a line waits for its end.
const partialDelay = 250 * time.Millisecond

// breakLine shows an unfinished line as it is.
func (c *Console) breakLine() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = false
	if c.screen != nil && len(c.partial) > 0 {
		_ = c.show(c.limit.admit(append(c.partial, '\n'), time.Now()), c.frame) // The next write reports a failure.
		c.partial = nil
	}
}

// show writes whole lines, and replaces the frame below them.
func (c *Console) show(lines []byte, frame string) error {
	if len(lines) == 0 && frame == c.frame {
		return nil
	}
	const eraseUp, wrapOff, wrapOn = "\x1b[%dA\x1b[J", "\x1b[?7l", "\x1b[?7h"
	var text bytes.Buffer
	if c.frame != "" {
		fmt.Fprintf(&text, "\r"+eraseUp, strings.Count(c.frame, "\n"))
	}
	text.Write(lines)
	if c.frame = frame; frame != "" {
		text.WriteString(wrapOff + frame + wrapOn) // Each line must take one row.
	}
	_, err := c.screen.Write(text.Bytes())
	return err
}

func (c *Console) setScreen(screen io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.screen = screen
}

// draw replaces the frame. With keep, the frame stays on the screen as ordinary output.
func (c *Console) draw(frame string, keep bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep {
		return c.show([]byte(frame), "")
	}
	return c.show(nil, frame)
}

// setLimited says whether output comes unasked for, and so may be cut. It also finishes what is pending.
func (c *Console) setLimited(limited bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.screen == nil {
		return
	}
	pending := c.limit.note()
	if len(c.partial) > 0 {
		pending = append(append(pending, c.partial...), '\n')
	}
	c.partial, c.limit = nil, limiter{on: limited}
	_ = c.show(pending, c.frame) // If the terminal has gone, reading the next line tells.
}

// A terminal is shown this much of the probes' output each second. That is more than
// anyone reads, and little enough for a slow link.
const bytesPerSecond = 256 << 10

// A limiter cuts a flood of lines, and counts those that it leaves out.
type limiter struct {
	on      bool
	since   time.Time
	shown   int
	omitted int
}

// admit returns those of the whole lines that are to be shown.
func (l *limiter) admit(lines []byte, now time.Time) []byte {
	if !l.on {
		return lines
	}
	var note []byte
	if now.Sub(l.since) >= time.Second {
		note, l.since, l.shown = l.note(), now, 0
	}
	room := lines[:min(len(lines), bytesPerSecond-l.shown)]
	kept := room[:bytes.LastIndexByte(room, '\n')+1]
	if l.shown += len(kept); len(kept) < len(lines) {
		l.shown = bytesPerSecond
		l.omitted += bytes.Count(lines[len(kept):], []byte("\n"))
	}
	return append(note, kept...)
}

func (l *limiter) note() []byte {
	if l.omitted == 0 {
		return nil
	}
	defer func() { l.omitted = 0 }()
	return fmt.Appendf(nil, "[%d lines not shown; -o FILE keeps them all]\n", l.omitted)
}
