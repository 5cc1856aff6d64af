package session

// What a prompt needs beyond a script's run: to look at the units and maps, and to change them.

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/formats"
)

// Stays reports whether the unit has a probe that runs later: one that lasts, or end.
func (u *Unit) Stays() bool { return u.lasts || len(u.triggersOf(probe.End)) > 0 }

// Uses reports whether the unit's programs read or write the named map.
func (s *Session) Uses(u *Unit, name string) bool {
	m, err := s.findMap(name)
	return err == nil && slices.ContainsFunc(u.plan.Programs, func(p *plan.Program) bool { return refers(p, m.Main) })
}

// Probes returns the names of the unit's probes.
func (u *Unit) Probes() []string {
	var names []string
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			names = append(names, target.String())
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

// WriteMap writes a map as it is now, in the format that a file of this name would have.
func (s *Session) WriteMap(w io.Writer, name, file string) error {
	m, err := s.findMap(name)
	if err != nil {
		return err
	}
	format := formats.ForFile(file)
	if strings.HasSuffix(file, ".json") {
		format = formats.JSON
	}
	s.drain()
	return s.printer.Export(m, format, w)
}

// PrintMap prints a map as it is now, among the run's results.
func (s *Session) PrintMap(name string) error {
	m, err := s.findMap(name)
	if err != nil {
		return err
	}
	s.drain()
	return errors.Join(s.printer.PrintMap(m), s.printer.Flush())
}

// DropMap forgets a map that no attached unit uses, so that its name can be used anew.
func (s *Session) DropMap(name string) error {
	m, err := s.findMap(name)
	if err != nil {
		return err
	}
	for _, unit := range s.units {
		if s.Uses(unit, name) {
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

// CheckAlone checks a script as a run of its own would.
func (s *Session) CheckAlone(script *diag.File) error {
	options := s.checkerOptions()
	options.Interactive = false
	_, _, err := lang.Check(script, nil, options)
	return err
}

// Targets returns the targets of a probe, or none if it is not valid. Unlike the other methods,
// it and Fields may be called while another goroutine is in Wait.
func (s *Session) Targets(pattern string) []probe.Target {
	points, _ := probe.Parse(pattern, diag.Span{})
	var targets []probe.Target
	for _, point := range points {
		found, _ := s.probes.Expand(point)
		targets = append(targets, found...)
	}
	return targets
}

// Fields returns the names of a target's args.
func (s *Session) Fields(target probe.Target) []string {
	signature, _ := s.probes.Signature(target)
	var names []string
	for _, arg := range signature.Args {
		names = append(names, arg.Name)
	}
	return names
}

// Bare reports whether the unit was written as statements or an expression, with no probe around them.
func (u *Unit) Bare() bool {
	return len(u.checked.Probes) == 1 && u.checked.Probes[0].Kind == probe.Begin &&
		!strings.EqualFold(u.checked.Probes[0].Targets[0].Span.Text(), string(probe.Begin))
}
