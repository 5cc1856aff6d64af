package session

// What a prompt needs beyond a script's run: to look at the units and maps, and to change them.

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"sonde/bpf/loader"
	"sonde/codegen/plan"
	"sonde/lang"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
	"sonde/runtime/safefile"
	"sonde/usym/elffile"
)

// Stays reports whether the unit has a probe that runs later: one that lasts, or end.
func (u *Unit) Stays() bool { return u.lasts || len(u.triggersOf(probe.End)) > 0 }

// Probes returns the names of the unit's probes.
func (u *Unit) Probes() []string {
	var names []string
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			if !target.Breakpoint.Extra {
				names = append(names, values.Printable(target.String()))
			}
		}
	}
	return names
}

// A Map is one of the run's maps.
type Map struct{ Name, Type string }

// Maps returns the run's maps, by name.
func (s *Session) Maps() []Map {
	var all []Map
	for _, m := range s.layouts() {
		described := Map{m.Name, m.Value.String()}
		if m.Key != nil {
			described.Type = fmt.Sprintf("[%s] %s", m.Key, m.Value)
		}
		all = append(all, described)
	}
	return all
}

func (s *Session) layouts() []*plan.Map {
	if s.printer == nil {
		return nil
	}
	return s.printer.Maps()
}

func (s *Session) findMap(name string) (*plan.Map, error) {
	var names []string
	for _, m := range s.layouts() {
		if m.Name == name {
			return m, nil
		}
		names = append(names, m.Name)
	}
	return nil, diag.Errorf(diag.Span{}, "There is no map %s", name).Suggest(name, names)
}

// ExportMap writes a map as it is now, in the format that a file of this name would have.
func (s *Session) ExportMap(w io.Writer, name, file string) error {
	format, err := formats.ForFile(file)
	if err != nil {
		return err
	}
	return s.withCurrentMap(name, func(m *plan.Map) error { return s.printer.Export(m, format, w, false) })
}

// DrawMap writes a map as it is now, as text that is safe on a terminal.
func (s *Session) DrawMap(w io.Writer, name string) error {
	return s.withCurrentMap(name, func(m *plan.Map) error { return s.printer.Export(m, formats.Text, w, true) })
}

// PrintMap replies with a map as it is now.
func (s *Session) PrintMap(name string) error { return s.withCurrentMap(name, s.printer.ReplyMap) }

func (s *Session) withCurrentMap(name string, use func(*plan.Map) error) error {
	m, err := s.findMap(name)
	if err != nil {
		return err
	}
	s.drain()
	return use(m)
}

// DropMap forgets a map that no attached unit uses, so that its name can be used anew.
func (s *Session) DropMap(name string) error {
	m, err := s.findMap(name)
	if err != nil {
		return err
	}
	for _, unit := range s.units {
		if unit.scope.Entry().Names(s.scope, name) {
			return fmt.Errorf("%s is in use by %s: detach that first", name, unit.Probes()[0])
		}
	}
	s.scope = s.scope.Without(name)
	return s.forgetMap(m)
}

func (s *Session) forgetMap(m *plan.Map) error {
	s.printer.Drop(m)
	return errors.Join(s.loader.Drop(m.Main), s.loader.Drop(m.Hot), s.loader.Drop(m.Spare))
}

// Save writes a script that repeats the live set-up, and warns of anything that keeps it from doing so.
func (s *Session) Save(path string) error {
	script, warnings := s.scope.Replay(s.entries)
	if err := safefile.Write(path, []byte(script)); err != nil {
		return err
	}
	options := s.checkerOptions()
	options.Interactive, options.Named = false, nil
	if _, _, err := lang.Check(diag.NewFile(path, script), nil, options); err != nil {
		warnings = append(warnings, diag.Warnf(diag.Span{}, "%s was written, but needs editing before it runs:\n%v", path, err))
	}
	for _, warning := range warnings {
		s.warn(warning)
	}
	return nil
}

// WarmUp does what the first entry, and the first with a stack, would otherwise have to wait for.
func (s *Session) WarmUp() error {
	rehearsal, err := s.Check(diag.NewFile("stdin", "begin {}"))
	if err == nil {
		err = s.Attach(rehearsal)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.Detach(rehearsal), s.stacks.Prepare(stacks.Needs{UserStacks: true, KernelStacks: true}))
}

// suitSettings makes the run fit for a unit with these settings. What is built from those
// that are not Late can only be built anew, and so only while that loses nothing.
func (s *Session) suitSettings(wanted *config.Config) error {
	if s.printer == nil {
		return nil
	}
	changed := slices.DeleteFunc(wanted.Differences(&s.settings), func(setting config.Setting) bool { return setting.Late })
	switch {
	case len(changed) == 0:
		return nil
	case len(s.units) > 0 || len(s.layouts()) > 0:
		return diag.Errorf(diag.Span{}, "%s cannot change while there are maps or live probes", changed[0].Name).
			Hintf(":detach and :drop them first")
	}
	return s.startAfresh()
}

// startAfresh undoes all that the units so far have set up.
func (s *Session) startAfresh() error {
	err := s.closeShared()
	s.loader, s.compiler = loader.New(), nil
	s.words, s.probes.Loader = maps.NewKernel(s.loader), s.loader
	return err
}

// Matches returns what a probe matches, with C++ names demangled after cpp:, or none if it is not valid.
// Unlike the other methods, it and Fields may be called while another goroutine is in Wait.
func (s *Session) Matches(pattern string) []probe.AttachPoint {
	s.looking.Lock()
	defer s.looking.Unlock()
	var points []probe.AttachPoint
	for _, target := range s.targets(pattern) {
		if target.Group == "cpp" {
			target.Name = elffile.Demangle(target.Name)
		}
		points = append(points, target.AttachPoint)
	}
	return points
}

// Fields returns the names of the args of a probe's first match.
func (s *Session) Fields(pattern string) []string {
	s.looking.Lock()
	defer s.looking.Unlock()
	targets := s.targets(pattern)
	if len(targets) == 0 {
		return nil
	}
	signature, _ := s.probes.Signature(targets[0])
	var names []string
	for _, arg := range signature.Args {
		names = append(names, arg.Name)
	}
	return names
}

func (s *Session) targets(pattern string) []probe.Target {
	points, _ := probe.Parse(pattern, diag.Span{})
	var targets []probe.Target
	for _, point := range points {
		found, _ := s.probes.Expand(point)
		targets = append(targets, found...)
	}
	return targets
}
