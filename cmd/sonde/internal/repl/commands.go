package repl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/chzyer/readline"

	"sonde/cmd/sonde/internal/input"
	"sonde/lang"
	"sonde/lang/diag"
	"sonde/lang/probe"
)

// A command is an entry that starts with a colon.
type command struct {
	// operands names them for the help. The last takes the rest of the line, and one in brackets is optional.
	name, operands, help string
	run                  func(r *repl, ctx context.Context, operands []string) error
}

func commands() []command {
	return []command{
		{":help", "[BUILTIN]", "list the commands, or describe a builtin or a probe type", (*repl).help},
		{":list", "PATTERN", "list the probes that match", (*repl).list},
		{":probes", "", "list the live entries, with their numbers", (*repl).probes},
		{":detach", "N", "detach entry N, and run its end probes", (*repl).detach},
		{":maps", "", "list the maps", (*repl).maps},
		{":drop", "@MAP", "forget a map that no live probe uses", (*repl).drop},
		{":watch", "@MAP", "redraw a map every second, until Ctrl-C", (*repl).watch},
		{":export", "@MAP FILE", "write a map as .json, .folded, .pb.gz, .html or text", (*repl).export},
		{":load", "FILE", "add a script as one entry", (*repl).load},
		{":save", "FILE", "write a script that repeats the live set-up", (*repl).save},
		{":stats", "", "print sonde's own counters", (*repl).stats},
		{":quit", "", "detach, print the maps and exit, as Ctrl-D does", (*repl).quit},
	}
}

func commandNames() []string {
	var names []string
	for _, command := range commands() {
		names = append(names, command.name)
	}
	return names
}

func isCommand(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), ":") }

func (r *repl) runCommand(ctx context.Context, text string) error {
	name, rest, _ := strings.Cut(text, " ")
	i := slices.Index(commandNames(), name)
	if i < 0 {
		return diag.Errorf(diag.Span{}, "Unknown command %s", name).Hintf(":help lists them").Suggest(name, commandNames())
	}
	command := commands()[i]
	wanted := strings.Fields(command.operands)
	operands := make([]string, len(wanted))
	rest = strings.TrimSpace(rest)
	for i := range operands {
		if operands[i], rest = rest, ""; i+1 < len(operands) {
			operands[i], rest, _ = strings.Cut(operands[i], " ")
			rest = strings.TrimSpace(rest)
		}
	}
	if rest != "" || slices.Contains(operands, "") && !strings.HasPrefix(command.operands, "[") {
		return fmt.Errorf("usage: %s", strings.TrimSpace(command.name+" "+command.operands))
	}
	return command.run(r, ctx, operands)
}

// table prints rows whose columns are separated by tabs.
func (r *repl) table(rows []string) error {
	columns := tabwriter.NewWriter(r.console.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, row)
	}
	return columns.Flush()
}

func (r *repl) help(_ context.Context, operands []string) error {
	name := operands[0]
	if name == "" {
		rows := []string{"Type a probe to attach it, a statement to run it, an expression for its value, or @name for a map.", ""}
		for _, command := range commands() {
			rows = append(rows, fmt.Sprintf("%s %s\t%s", command.name, command.operands, command.help))
		}
		return r.table(rows)
	}
	for _, builtin := range lang.Builtins() {
		if builtin.Name() == name {
			return r.table([]string{builtin.Form + " " + builtin.Result, "    " + builtin.Doc})
		}
	}
	if kind, ok := probe.Find(name); ok {
		rows := []string{string(kind.Kind)}
		if kind.Forms != nil {
			rows = strings.Split(rows[0]+":"+strings.Join(kind.Forms, "\n"+rows[0]+":"), "\n")
		}
		return r.table(append(rows, "    "+kind.Doc))
	}
	return diag.Errorf(diag.Span{}, "No builtin or probe type is called %s", name).Suggest(name, append(builtinNames(), kindNames()...))
}

func (r *repl) list(_ context.Context, operands []string) error {
	return r.session.List(r.console.Stdout, operands[0])
}

func (r *repl) probes(context.Context, []string) error {
	const shown = 3
	var rows []string
	for _, entry := range r.entries {
		if names := entry.unit.Probes(); entry.number != 0 {
			if len(names) > shown {
				names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
			}
			rows = append(rows, fmt.Sprintf("%d\t%s", entry.number, strings.Join(names, ", ")))
		}
	}
	return r.table(rows)
}

func (r *repl) detach(_ context.Context, operands []string) error {
	i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.number != 0 && strconv.Itoa(e.number) == operands[0] })
	if i < 0 {
		return fmt.Errorf("there is no live entry %s: see :probes", operands[0])
	}
	unit := r.entries[i].unit
	r.entries = slices.Delete(r.entries, i, i+1)
	return r.session.Detach(unit)
}

func (r *repl) maps(context.Context, []string) error {
	var rows []string
	for _, m := range r.session.Maps() {
		rows = append(rows, m.Name+"\t"+m.Type)
	}
	return r.table(rows)
}

func (r *repl) drop(_ context.Context, operands []string) error {
	kept := slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return r.session.Uses(e.unit, operands[0]) })
	if err := r.session.DropMap(operands[0]); err != nil {
		return err
	}
	r.entries = kept
	return nil
}

// watch prints the map just once where there is no terminal to redraw.
func (r *repl) watch(ctx context.Context, operands []string) error {
	name := operands[0]
	if !HasTerminal() || !slices.Contains(r.mapNames, name) {
		return r.session.PrintMap(name)
	}
	watching, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	r.console.setLimited(true)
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
	if err := r.session.WriteMap(&text, name, ""); err != nil {
		return "", err
	}
	lines := strings.Split(strings.TrimRight(text.String(), "\n"), "\n")
	if _, height, err := readline.GetSize(int(os.Stdout.Fd())); err == nil && height > 2 {
		lines = lines[max(0, len(lines)-(height-2)):]
	}
	return fmt.Sprintf("%s at %s (Ctrl-C stops)\n%s\n", name, time.Now().Format(time.TimeOnly), strings.Join(lines, "\n")), nil
}

func (r *repl) export(_ context.Context, operands []string) error {
	var content bytes.Buffer // A refusal must not cost the file that is there.
	if err := r.session.WriteMap(&content, operands[0], operands[1]); err != nil {
		return err
	}
	return os.WriteFile(operands[1], content.Bytes(), 0o666)
}

func (r *repl) load(_ context.Context, operands []string) error {
	script, err := input.Read(operands[0])
	if err != nil {
		return err
	}
	return r.add(script)
}

// save puts the declarations first, as a script must have them. A statement that changed a map becomes a begin probe.
func (r *repl) save(_ context.Context, operands []string) error {
	var declarations, probes []string
	for _, entry := range r.entries {
		text := strings.TrimSpace(entry.text)
		if strings.HasPrefix(text, "#!") {
			_, text, _ = strings.Cut(text, "\n")
		}
		switch {
		case len(entry.unit.Probes()) == 0:
			declarations = append(declarations, text)
		case entry.unit.Bare():
			probes = append(probes, "begin {\n  "+text+"\n}")
		default:
			probes = append(probes, text)
		}
	}
	script := strings.Join(append(declarations, probes...), "\n\n") + "\n"
	if err := os.WriteFile(operands[0], []byte(script), 0o666); err != nil {
		return err
	}
	if err := r.session.CheckAlone(diag.NewFile(operands[0], script)); err != nil {
		fmt.Fprintf(r.console.Stderr, "WARNING: %s was written, but needs editing before it runs:\n%v\n", operands[0], err)
	}
	return nil
}

func (r *repl) stats(context.Context, []string) error {
	r.session.PrintStats()
	return nil
}

func (*repl) quit(context.Context, []string) error { return errQuit }
