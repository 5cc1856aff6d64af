package repl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/chzyer/readline"
	"golang.org/x/sys/unix"
)

// watch prints the map just once where there is no terminal to redraw.
func (r *repl) watch(ctx context.Context, operands []string) error {
	name := operands[0]
	if !HasTerminal() || !slices.Contains(r.mapNames, name) {
		return r.prompt.PrintMap(name)
	}
	watching, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	restore, err := hideTyping()
	if err != nil {
		return err
	}
	defer restore()
	for {
		frame, err := r.frame(name)
		if err != nil {
			return err
		}
		if err := r.console.draw(frame, watching.Err() != nil); err != nil || watching.Err() != nil {
			return err
		}
		second, cancel := context.WithTimeout(watching, time.Second)
		err = r.serve(ctx, second)
		if cancel(); err != nil {
			return errors.Join(err, r.console.draw("", false))
		}
	}
}

// frame returns as much of a map as fits the terminal. The largest rows are the last.
func (r *repl) frame(name string) (string, error) {
	var text strings.Builder
	if err := r.prompt.DrawMap(&text, name); err != nil {
		return "", err
	}
	lines := strings.Split(strings.TrimRight(text.String(), "\n"), "\n")
	if _, height, err := readline.GetSize(int(display().Fd())); err == nil && height > 2 {
		lines = lines[max(0, len(lines)-(height-2)):]
	}
	return fmt.Sprintf("%s at %s (Ctrl-C stops)\n%s\n", name, time.Now().Format(time.TimeOnly), strings.Join(lines, "\n")), nil
}

// hideTyping turns the terminal's echo off, since a key would move the cursor from which a frame is erased.
func hideTyping() (restore func(), err error) {
	before, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	silent := *before
	silent.Lflag &^= unix.ECHO
	restore = func() { _ = unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, before) } // It fails if the terminal has gone.
	return restore, unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, &silent)
}
