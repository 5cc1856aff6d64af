// Package repl is the prompt: it adds probes to a run, and looks at its maps, while tracing goes on.
//
// One goroutine owns the session. It handles events while another waits for the next entry.
package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"sonde/cmd/sonde/internal/input"
	"sonde/lang/diag"
	"sonde/runtime/session"
)

// errQuit ends the prompt in the ordinary way.
var errQuit = errors.New("quit")

type repl struct {
	session *session.Session
	prompt  *session.Prompt
	lister  *session.Lister
	console *Console
	live    []entry
	// numbered counts the entries that have been live.
	numbered int
	// mapNames is for completion, which runs beside the session. It and live change only between entries.
	mapNames []string
}

// An entry is a live unit of the run.
type entry struct {
	unit *session.Unit
	// number is what :detach takes.
	number int
}

// Run gives the prompt until the user quits, a probe calls exit(), or the context is done.
// A script that is not nil is the first entry. The caller finishes the session.
func Run(ctx context.Context, s *session.Session, console *Console, script *diag.File) error {
	r := &repl{session: s, prompt: s.Prompt(), lister: s.Lister(), console: console}
	if HasTerminal() { // Between two lines the terminal does send SIGINT.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	err := r.begin(script)
	if err == nil {
		err = r.loop(ctx)
	}
	if errors.Is(err, errQuit) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// begin does the slow part of setting up before the first prompt, unless nobody is waiting for one.
func (r *repl) begin(script *diag.File) error {
	if !hasInput() {
		if err := r.session.WarmUp(); err != nil {
			return err
		}
	}
	if script == nil {
		return nil
	}
	return r.add(script)
}

func (r *repl) loop(ctx context.Context) error {
	editor, err := newEditor(r.console, r.prompt.Quiet(), r.complete)
	if err != nil {
		return err
	}
	defer editor.close()
	if HasTerminal() && !r.prompt.Quiet() {
		fmt.Fprintln(r.console.Replies(display()), "Type :help for help, and Ctrl-D to leave.")
	}
	for {
		text, err := r.await(ctx, editor)
		if err != nil {
			return err
		}
		if err := r.evaluate(ctx, text); endsRun(err) {
			return err
		} else if err != nil {
			input.Complain(r.console.Replies(os.Stderr), err)
		}
	}
}

func endsRun(err error) bool {
	var ended *endError
	return errors.Is(err, errQuit) || errors.Is(err, syscall.EPIPE) || errors.As(err, &ended)
}

// An endError is a failure of the run itself, and not of one entry.
type endError struct{ error }

func (e *endError) Unwrap() error { return e.error }

// await handles events until the next entry has been typed.
func (r *repl) await(ctx context.Context, editor *editor) (string, error) {
	r.mapNames = nil
	for _, m := range r.prompt.Maps() {
		r.mapNames = append(r.mapNames, m.Name)
	}
	typing, typed := context.WithCancel(ctx)
	defer typed()
	var text string
	var err error
	go func() {
		defer typed()
		text, err = editor.readEntry()
	}()
	if err := r.serve(ctx, typing); err != nil {
		return "", err
	}
	return text, err
}

// serve handles events until the inner context is done. It returns an error if the run is over.
func (r *repl) serve(run, inner context.Context) error {
	over, err := r.session.Wait(inner)
	switch {
	case err != nil:
		return &endError{err}
	case over || run.Err() != nil:
		return errQuit
	}
	return nil
}

func (r *repl) evaluate(ctx context.Context, text string) error {
	switch {
	case text == "":
		return nil
	case isCommand(text):
		return r.runCommand(ctx, text)
	case strings.Fields(text)[0] == "help" && len(strings.Fields(text)) <= 2:
		return r.runCommand(ctx, ":"+text)
	case slices.Contains(r.mapNames, strings.TrimSuffix(text, ";")):
		return r.prompt.PrintMap(strings.TrimSuffix(text, ";"))
	}
	return r.add(diag.NewFile("stdin", text))
}

// add attaches an entry. One that has nothing left to do once it has run is detached again.
func (r *repl) add(script *diag.File) error {
	unit, err := r.session.Check(script)
	if err != nil {
		return err
	}
	if err := r.session.Attach(unit); err != nil {
		return err
	}
	if err := r.session.Start(unit); err != nil {
		return errors.Join(err, r.session.Detach(unit))
	}
	switch {
	case unit.Exited():
		return errQuit
	case !unit.Stays():
		return r.session.Detach(unit)
	}
	r.numbered++
	r.live = append(r.live, entry{unit, r.numbered})
	return nil
}
