package session

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/triggers"
	"sonde/usym/elffile"
)

// A Lister finds probes, for -l and for completion, and attaches none.
type Lister struct {
	probes              *probes.Set
	hasTracees, verbose bool
}

// Lister returns that of the run.
func (s *Session) Lister() *Lister { return &Lister{s.probes, s.tracees.Any(), s.options.Verbose} }

// List prints the probes that match a comma-separated list of patterns. For a pattern such as
// "struct path" it prints the kernel's types.
func (l *Lister) List(w io.Writer, search string) error {
	out := bufio.NewWriter(w)
	if keyword, _, _ := strings.Cut(search, " "); slices.Contains([]string{"struct", "union", "enum"}, keyword) {
		return errors.Join(l.listTypes(out, search), out.Flush())
	}
	for _, pattern := range splitOutsideQuotes(search) {
		if err := l.listPattern(out, strings.TrimSpace(pattern)); err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}

func splitOutsideQuotes(list string) []string {
	quoted := false
	return strings.FieldsFunc(list, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	})
}

func (l *Lister) listTypes(out io.Writer, pattern string) error {
	texts, err := l.probes.Types.Definitions(func(name string) bool { return probe.Match(pattern, name) })
	for _, text := range texts {
		if l.verbose {
			fmt.Fprintf(out, "%s\n\n", text)
		} else {
			heading, _, _ := strings.Cut(text, " {")
			fmt.Fprintln(out, heading)
		}
	}
	return err
}

func (l *Lister) listPattern(out io.Writer, pattern string) error {
	kind, rest, hasKind := strings.Cut(pattern, ":")
	if !hasKind {
		// A pattern without a type is matched against the names of probes, whole or not.
		kinds := []probe.Kind{probe.Hardware, probe.Software, probe.Iter, probe.Fentry, probe.Kprobe, probe.RawTracepoint, probe.Tracepoint}
		if l.hasTracees {
			kinds = append(kinds, probe.Uprobe, probe.USDT)
		}
		for _, kind := range kinds {
			name := pattern
			if probe.Match(pattern, string(kind)) {
				name = "*"
			}
			points, _ := probe.Parse(string(kind)+":*", diag.Span{})
			points[0].Name = name
			if err := l.listPoint(out, points[0], true); err != nil {
				return err
			}
			if kind == probe.USDT && name != "*" { // It may be a provider'l.
				points[0].Group, points[0].Name = name, "*"
				targets, _ := l.probes.List(points[0])
				l.listTargets(out, slices.DeleteFunc(targets, func(t probe.Target) bool { return probe.Match(name, t.Name) }))
			}
		}
		return nil
	}
	if found, _ := probe.Find(kind); (found.Kind == probe.Profile || found.Kind == probe.Interval) && strings.Contains(rest, "*") {
		for _, unit := range []string{"hz", "ms", "s", "us"} {
			if probe.Match(strings.TrimSuffix(rest, ":"), unit) {
				fmt.Fprintf(out, "%s:%s:\n", found.Kind, unit)
			}
		}
		return nil
	}
	if kind == string(probe.Self) {
		for _, signal := range triggers.Signals {
			if name := "self:signal:" + unix.SignalName(signal); probe.Match(pattern, name) {
				fmt.Fprintln(out, name)
			}
		}
		return nil
	}
	points, err := probe.Parse(pattern, diag.Span{})
	for _, inFile := range []probe.Kind{probe.Uprobe, probe.USDT} {
		if l.hasTracees && strings.Contains(kind, "*") && probe.Match(kind, string(inFile)) &&
			!slices.ContainsFunc(points, func(p probe.AttachPoint) bool { return p.Kind == inFile }) {
			if more, refusal := probe.Parse(string(inFile)+":"+rest, diag.Span{}); refusal == nil {
				points, err = append(points, more...), nil
			}
		}
	}
	for _, point := range points {
		if err := l.listPoint(out, point, strings.Contains(kind, "*")); err != nil {
			return err
		}
	}
	return err
}

// listPoint is silent about a probe type that this kernel lacks, if the user asked for any type.
func (l *Lister) listPoint(out io.Writer, point probe.AttachPoint, anyKind bool) error {
	targets, err := l.probes.List(point)
	if err != nil && (!anyKind || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	l.listTargets(out, targets)
	return nil
}

func (l *Lister) listTargets(out io.Writer, targets []probe.Target) {
	previous := ""
	for _, target := range targets {
		name := l.probes.ListedName(target)
		if name == previous { // One name can stand for several places.
			continue
		}
		previous = name
		fmt.Fprintln(out, report.Printable(name))
		if l.verbose {
			declarations, _ := l.probes.Declarations(target) // Arguments that are not known are not shown.
			for _, declaration := range declarations {
				fmt.Fprintf(out, "    %s\n", report.Printable(declaration))
			}
		}
	}
}

// ListUnit prints the probes that a checked unit would attach to.
func (l *Lister) ListUnit(w io.Writer, u *Unit) error {
	out := bufio.NewWriter(w)
	for _, block := range u.checked.Probes {
		if l.probes.InKernel(block.Kind) || block.Kind == probe.Interval {
			l.listTargets(out, block.Targets)
		}
	}
	return out.Flush()
}

// Matches returns what a probe matches, with C++ names demangled after cpp:, or none if it is not valid.
// Unlike the other methods, it and Fields may be called while another goroutine is in Session.Wait.
func (l *Lister) Matches(pattern string) []probe.AttachPoint {
	l.probes.Searching.Lock()
	defer l.probes.Searching.Unlock()
	var points []probe.AttachPoint
	for _, target := range l.targets(pattern) {
		if target.Group == "cpp" {
			target.Name = elffile.Demangle(target.Name)
		} else if path, isRust := elffile.RustPath(target.Name); isRust {
			target.Name = path
		}
		points = append(points, target.AttachPoint)
	}
	return points
}

// Fields returns the names in the args, the locals, the results or the globals of a probe's first match.
// A path goes on from one of those, or from curtask, through fields.
func (l *Lister) Fields(path []string, pattern string) []string {
	l.probes.Searching.Lock()
	defer l.probes.Searching.Unlock()
	var signature probe.Signature
	switch list, target := path[0], append(l.targets(pattern), probe.Target{})[0]; {
	case list == "curtask":
		return fieldsAlong(l.probes.Types.Lookup("struct task_struct", ""), path[1:])
	case list == "globals" && len(path) == 1:
		return l.probes.GlobalNames(target)
	case list == "globals":
		found, _ := l.probes.Global(path[1], target)
		return fieldsAlong(found.Type, path[2:])
	case list == "args":
		signature, _ = l.probes.Signature(target)
	case list == "locals" && target.Kind == probe.Uprobe:
		signature, _ = l.probes.Locals(target)
	case list == "results" && target.Kind == probe.Uretprobe:
		signature, _ = l.probes.Results(target)
	}
	var names []string
	for i, arg := range signature.Args {
		if name := cmp.Or(arg.Name, strconv.Itoa(i)); len(path) == 1 {
			names = append(names, name)
		} else if name == path[1] {
			return fieldsAlong(arg.Type, path[2:])
		}
	}
	return names
}

// fieldsAlong follows a path from a type, which may be nil, and returns the names of the fields at its end.
func fieldsAlong(t *types.Type, path []string) (names []string) {
	if t == nil {
		return nil
	}
	if t.Kind == types.Pointer {
		t = t.Elem
	}
	if view := t.View(); view.Is(types.Handle) {
		t = view.Target.Type
	}
	if len(path) > 0 {
		field, _ := t.Field(path[0])
		return fieldsAlong(field.Type, path[1:])
	}
	for _, field := range t.Fields() {
		names = append(names, field.Name)
	}
	return names
}

func (l *Lister) targets(pattern string) []probe.Target {
	points, _ := probe.Parse(pattern, diag.Span{})
	var targets []probe.Target
	for _, point := range points {
		found, _ := l.probes.Expand(point)
		targets = append(targets, found...)
	}
	return targets
}
