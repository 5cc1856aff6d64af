// Package repl is the prompt: it adds probes to a run, and looks at its maps, while tracing goes on.
//
// One goroutine owns the session. It handles events while another waits for the next entry.
package repl

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"

	"sonde/cmd/sonde/internal/input"
	"sonde/lang/diag"
	"sonde/runtime/session"
)

// errQuit ends the prompt in the ordinary way.
var errQuit = errors.New("quit")

type repl struct {
	session *session.Session
	console *Console
	// entries are those that are live, or that later ones may depend on.
	entries []*entry
	// numbered counts the entries that have been given a number.
	numbered int
	// mapNames is for completion, which runs beside the session.
	mapNames []string
}

// An entry is one unit of the run.
type entry struct {
	text string
	unit *session.Unit
	// number is what :detach takes. It is 0 if the entry is not live.
	number int
}

// Run gives the prompt until the user quits, a probe calls exit(), or the context is done.
// A script that is not nil is the first entry. The caller finishes the session.
func Run(ctx context.Context, s *session.Session, console *Console, script *diag.File) error {
	r := &repl{session: s, console: console}
	if HasTerminal() { // Between two lines the terminal does send SIGINT.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	var err error
	if script != nil {
		err = r.add(script)
	}
	if err == nil {
		err = r.loop(ctx)
	}
	if errors.Is(err, errQuit) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (r *repl) loop(ctx context.Context) error {
	editor, err := newEditor(r.console, r.complete)
	if err != nil {
		return err
	}
	defer editor.close(r.console)
	for {
		text, err := r.await(ctx, editor)
		if err != nil {
			return err
		}
		var ended *endError
		if err := r.evaluate(ctx, text); errors.Is(err, errQuit) || errors.As(err, &ended) {
			return err
		} else if err != nil {
			input.Complain(r.console.Stderr, err)
		}
	}
}

// An endError is a failure of the run itself, and not of one entry.
type endError struct{ error }

func (e *endError) Unwrap() error { return e.error }

// await handles events until the next entry has been typed.
func (r *repl) await(ctx context.Context, editor *editor) (string, error) {
	r.mapNames = nil
	for _, m := range r.session.Maps() {
		r.mapNames = append(r.mapNames, m.Name)
	}
	typing, typed := context.WithCancel(ctx)
	defer typed()
	var text string
	var err error
	r.console.setLimited(true)
	defer r.console.setLimited(false)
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
	case slices.Contains(r.mapNames, strings.TrimSuffix(text, ";")):
		return r.session.PrintMap(strings.TrimSuffix(text, ";"))
	}
	return r.add(diag.NewFile("stdin", text))
}

// mapChange matches the assignment to a map, and its deletion or clearing.
func mapChange() *regexp.Regexp {
	return regexp.MustCompile(`@\w*(\[.*\])?\s*(([-+*/%&|^]|<<|>>)?=[^=]|\+\+|--)|(\+\+|--|\b(delete|clear|zero)\(\s*)@`)
}

// setsUp reports whether an entry that has run belongs in a saved script.
func (e *entry) setsUp() bool {
	return len(e.unit.Probes()) == 0 || mapChange().MatchString(e.text)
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
	added := &entry{text: script.Text, unit: unit}
	switch {
	case unit.Exited():
		return errQuit
	case unit.Stays():
		r.numbered++
		added.number = r.numbered
	default:
		if err := r.session.Detach(unit); err != nil || !added.setsUp() {
			return err
		}
	}
	r.entries = append(r.entries, added)
	return nil
}
