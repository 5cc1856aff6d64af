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

func isTerminal(file *os.File) bool { return readline.IsTerminal(int(file.Fd())) }

// display returns the stream on which a person who is typing sees the line, or nil.
func display() *os.File {
	for _, file := range []*os.File{os.Stdout, os.Stderr} {
		if isTerminal(os.Stdin) && isTerminal(file) {
			return file
		}
	}
	return nil
}

// HasTerminal reports whether a person is typing, and watching.
func HasTerminal() bool { return display() != nil }

// A Console carries all output. On a terminal it keeps that output above the line being
// typed or the map being watched, and keeps a flood from holding up the prompt.
type Console struct {
	// Stdout and Stderr are for output that comes unasked for. A terminal may be spared some of it.
	Stdout, Stderr io.Writer

	mu      sync.Mutex
	streams []*stream
	replies map[*os.File]*stream
	// screen is nil while there is no line editor.
	screen *readline.Instance
	// editing is set from just before the editor draws its prompt until it has returned the line.
	// ending is set for the last of that time, from the key that ends the line.
	editing, ending bool
	// handlingKey is set while the editor's goroutine acts on a key, and searching while it searches the
	// history. It changes its modes without a lock then, and writing through it would read them.
	handlingKey, searching bool
	// pending has whole lines that are yet to be shown.
	pending []byte
	// frame is the text below the output that :watch redraws.
	frame string
	// flushDue is set while a call of flushPartial is due.
	flushDue bool
	// prompted is set while a prompt for a pipe is the last thing on stderr.
	prompted bool
}

type stream struct {
	*Console
	file       *os.File
	isTerminal bool
	// partial is the start of a line. The editor would erase it, so it waits for its end.
	partial []byte
	limit   *limiter
}

// NewConsole returns a console on the standard streams.
func NewConsole() *Console {
	c := &Console{}
	add := func(file *os.File, limit *limiter) *stream {
		c.streams = append(c.streams, &stream{Console: c, file: file, isTerminal: isTerminal(file), limit: limit})
		return c.streams[len(c.streams)-1]
	}
	c.Stdout, c.Stderr = add(os.Stdout, &limiter{}), add(os.Stderr, &limiter{})
	c.replies = map[*os.File]*stream{os.Stdout: add(os.Stdout, nil), os.Stderr: add(os.Stderr, nil)}
	return c
}

// Replies returns a writer to os.Stdout or os.Stderr that leaves nothing out.
func (c *Console) Replies(file *os.File) io.Writer { return c.replies[file] }

func (s *stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.screen == nil || !s.isTerminal {
		s.endPrompt("")
		return s.file.Write(text)
	}
	s.partial = append(s.partial, text...)
	end := bytes.LastIndexByte(s.partial, '\n') + 1
	s.pending = append(s.pending, s.limit.admit(s.partial[:end], len(s.pending))...)
	s.partial = append(s.partial[:0], s.partial[end:]...)
	return len(text), s.show(s.frame)
}

// show writes the pending lines, and replaces the frame below them.
func (c *Console) show(frame string) error {
	defer c.scheduleFlush()
	if len(c.pending) == 0 && frame == c.frame || c.editorIsBusy() {
		return nil
	}
	const eraseUp, wrapOff, wrapOn = "\x1b[%dA\x1b[J", "\x1b[?7l", "\x1b[?7h"
	var text bytes.Buffer
	if c.frame != "" {
		fmt.Fprintf(&text, "\r"+eraseUp, strings.Count(c.frame, "\n"))
	}
	text.Write(c.pending)
	if c.pending, c.frame = nil, frame; frame != "" {
		text.WriteString(wrapOff + frame + wrapOn) // Each line must take one row.
	}
	_, err := c.screen.Stdout().Write(text.Bytes())
	return err
}

// editorIsBusy reports whether the editor has text on the screen that it cannot safely redraw.
func (c *Console) editorIsBusy() bool {
	return c.editing && (c.ending || c.handlingKey || c.searching || !c.screen.Terminal.IsReading())
}

func (c *Console) beginKey(endsLine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlingKey, c.ending = true, c.ending || endsLine
}

// endKey shows the output that has come meanwhile.
func (c *Console) endKey(searching bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handlingKey, c.searching = false, searching; c.screen != nil {
		_ = c.show(c.frame) // If the terminal has gone, reading the next line tells.
	}
}

// flushDelay is how long the start of a line waits for its end.
const flushDelay = 250 * time.Millisecond

func (c *Console) scheduleFlush() {
	for _, s := range c.streams {
		if !c.flushDue && (len(c.pending) > 0 || len(s.partial) > 0 || s.limit.isCutting()) {
			c.flushDue = true
			time.AfterFunc(flushDelay, func() { c.flushPartial(func() { c.flushDue = false }) })
		}
	}
}

// flushPartial makes a change, and then shows all that is waiting: unfinished lines as they are.
func (c *Console) flushPartial(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change(); c.screen == nil {
		return
	}
	for _, s := range c.streams {
		if len(s.partial) > 0 {
			s.partial = append(s.partial, '\n')
		}
		c.pending, s.partial = append(c.pending, s.limit.admit(s.partial, len(c.pending))...), nil
	}
	_ = c.show(c.frame) // If the terminal has gone, reading the next line tells.
}

// setEditing also gives the limits a fresh start, so that a flood does not cost an entry its output.
func (c *Console) setEditing(editing bool) {
	c.flushPartial(func() {
		c.editing = false
		for _, s := range c.streams {
			c.pending = append(c.pending, s.limit.restart()...)
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.editing, c.ending = editing, false
}

func (c *Console) setScreen(screen *readline.Instance) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.screen = screen
}

// draw replaces the frame. With keep, the frame stays on the screen as ordinary output.
func (c *Console) draw(frame string, keep bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if keep {
		c.pending, frame = append(c.pending, frame...), ""
	}
	return c.show(frame)
}

// promptPipe ends the last prompt for a pipe with echo, and shows the next one unless that is empty.
func (c *Console) promptPipe(echo, prompt string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endPrompt(echo); prompt != "" {
		c.prompted = true
		fmt.Fprint(os.Stderr, prompt)
	}
}

// endPrompt keeps output from starting in the middle of a line.
func (c *Console) endPrompt(echo string) {
	if c.prompted {
		c.prompted = false
		fmt.Fprintln(os.Stderr, echo)
	}
}
