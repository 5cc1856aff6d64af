package repl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"sonde/cmd/sonde/internal/input"
	"sonde/lang/diag"
	"sonde/runtime/safefile"
	"sonde/tools"
)

// A command is an entry that starts with a colon.
type command struct {
	// operands names them for the help and for completion. The last takes the rest of the line, and one in brackets is optional.
	name, operands, help string
	run                  func(r *repl, ctx context.Context, operands []string) error
}

func commands() []command {
	return []command{
		{":help", "[NAME]", "list the commands, or describe one, a builtin, a probe type or a setting", (*repl).help},
		{":list", "PATTERN", "list the probes that match", (*repl).list},
		{":probes", "", "list the live entries, with their numbers", (*repl).probes},
		{":detach", "N", "detach entry N, or all, and run its end probes", (*repl).detach},
		{":maps", "", "list the maps", (*repl).maps},
		{":drop", "@MAP", "forget a map that no live probe uses", (*repl).drop},
		{":watch", "@MAP", "redraw a map every second, until Ctrl-C", (*repl).watch},
		{":export", "@MAP FILE", "write a map as .json, .folded, .pprof, .html or text", (*repl).export},
		{":load", "FILE", "add a script as one entry", (*repl).load},
		{":tool", "TOOL", "add a ready-made script as one entry, with any parameters as --name=value", (*repl).tool},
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

func findCommand(name string) (command, error) {
	if i := slices.Index(commandNames(), name); i >= 0 {
		return commands()[i], nil
	}
	return command{}, diag.Errorf(diag.Span{}, "Unknown command %s", name).Hintf(":help lists them").Suggest(name, commandNames())
}

func (r *repl) runCommand(ctx context.Context, text string) error {
	name, rest, _ := strings.Cut(strings.ReplaceAll(text, "\t", " "), " ")
	command, err := findCommand(name)
	if err != nil {
		return err
	}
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
	columns := tabwriter.NewWriter(r.prompt.Notes(), 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, row)
	}
	return columns.Flush()
}

func (r *repl) list(_ context.Context, operands []string) error {
	return r.lister.List(r.prompt.Notes(), operands[0])
}

func (r *repl) probes(context.Context, []string) error {
	const shown = 3
	var rows []string
	for _, entry := range r.live {
		names := entry.unit.Probes()
		if len(names) > shown {
			names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
		}
		rows = append(rows, fmt.Sprintf("%d\t%s", entry.number, strings.Join(names, ", ")))
	}
	return r.table(rows)
}

func (r *repl) detach(_ context.Context, operands []string) error {
	if operands[0] == "all" {
		var err error
		for ; len(r.live) > 0; r.live = r.live[1:] {
			err = errors.Join(err, r.session.Detach(r.live[0].unit))
		}
		return err
	}
	i := slices.IndexFunc(r.live, func(e entry) bool { return strconv.Itoa(e.number) == operands[0] })
	if i < 0 {
		return fmt.Errorf("there is no live entry %s: see :probes", operands[0])
	}
	unit := r.live[i].unit
	r.live = slices.Delete(r.live, i, i+1)
	return r.session.Detach(unit)
}

func (r *repl) maps(context.Context, []string) error {
	var rows []string
	for _, m := range r.prompt.Maps() {
		rows = append(rows, m.Name+"\t"+m.Type)
	}
	return r.table(rows)
}

func (r *repl) drop(_ context.Context, operands []string) error {
	return r.prompt.DropMap(operands[0])
}

func (r *repl) export(_ context.Context, operands []string) error {
	var content bytes.Buffer // A refusal must not cost the file that is there.
	if err := r.prompt.ExportMap(&content, operands[0], operands[1]); err != nil {
		return err
	}
	return safefile.Write(inHome(operands[1]), content.Bytes())
}

func (r *repl) load(_ context.Context, operands []string) error {
	script, err := input.Read(inHome(operands[0]))
	if err != nil {
		return err
	}
	return r.add(script)
}

func (r *repl) tool(_ context.Context, operands []string) error {
	words := strings.Fields(operands[0])
	tool, ok := tools.Find(words[0])
	if !ok {
		return diag.Errorf(diag.Span{}, "No tool is called %s", words[0]).Hintf("they are %s", strings.Join(tools.Names(), ", ")).Suggest(words[0], tools.Names())
	}
	source, err := tool.With(words[1:])
	if err != nil {
		return err
	}
	return r.add(diag.NewFile(tool.Name+".bt", source))
}

func (r *repl) save(_ context.Context, operands []string) error {
	return r.prompt.Save(inHome(operands[0]))
}

// inHome expands a leading ~/, as there is no shell to do it.
func inHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

func (r *repl) stats(context.Context, []string) error {
	r.session.PrintStats()
	return nil
}

func (*repl) quit(context.Context, []string) error { return errQuit }
