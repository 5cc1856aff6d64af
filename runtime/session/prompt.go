package session

import (
	"fmt"
	"io"

	"sonde/codegen/plan"
	"sonde/lang/diag"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/sinks"
	"sonde/runtime/safefile"
)

// A Prompt has what the prompt's commands need beyond a script's run: to look at the maps, to drop them, and to save the set-up.
type Prompt struct {
	log      *diagnostics.Log
	units    *unitList
	compiler *compiler
	output   *runOutput
}

// Prompt returns that of an interactive run. It is for the session's goroutine.
func (s *Session) Prompt() *Prompt { return &Prompt{s.log, s.units, s.compiler, s.output} }

// Quiet reports whether -q was given.
func (p *Prompt) Quiet() bool { return p.log.Quiet }

// Notes returns the writer for what the prompt's own commands say.
func (p *Prompt) Notes() io.Writer { return p.output.notes() }

// A Map is one of the run's maps.
type Map struct{ Name, Type string }

// Maps returns the run's maps, by name.
func (p *Prompt) Maps() []Map {
	var all []Map
	for _, m := range p.output.maps() {
		described := Map{m.Name, m.Value.String()}
		if m.Key != nil {
			described.Type = fmt.Sprintf("[%s] %s", m.Key, m.Value)
		}
		all = append(all, described)
	}
	return all
}

// withMap calls use with the map of a name, if there is one.
func (p *Prompt) withMap(name string, use func(*plan.Map) error) error {
	var names []string
	for _, m := range p.output.maps() {
		if m.Name == name {
			return use(m)
		}
		names = append(names, m.Name)
	}
	return diag.Errorf(diag.Span{}, "There is no map %s", name).Suggest(name, names)
}

// ExportMap writes a map as it is now, in the format that a file of this name would have.
func (p *Prompt) ExportMap(w io.Writer, name, file string) error {
	format, err := sinks.ForFile(file)
	if err != nil {
		return err
	}
	return p.withMap(name, func(m *plan.Map) error { return p.output.exportMap(m, output.Destination{Writer: w, Format: format}) })
}

// DrawMap writes a map as it is now, as text that is safe on a terminal.
func (p *Prompt) DrawMap(w io.Writer, name string) error {
	return p.withMap(name, func(m *plan.Map) error {
		return p.output.exportMap(m, output.Destination{Writer: w, Format: sinks.Default, Terminal: true})
	})
}

// PrintMap replies with a map as it is now.
func (p *Prompt) PrintMap(name string) error {
	return p.withMap(name, func(m *plan.Map) error { return p.output.exportMap(m, p.output.replies()) })
}

// DropMap forgets a map that no attached unit uses, so that its name can be used anew.
func (p *Prompt) DropMap(name string) error {
	return p.withMap(name, func(m *plan.Map) error {
		for _, unit := range p.units.live {
			if p.compiler.usesMap(unit, name) {
				return fmt.Errorf("%s is in use by %s: detach that first", name, unit.Probes()[0])
			}
		}
		p.compiler.forgetMap(name)
		return p.output.dropMap(m)
	})
}

// Save writes a script that repeats the live set-up, and warns of anything that keeps it from doing so.
func (p *Prompt) Save(path string) error {
	script, warnings := p.compiler.replay()
	if err := safefile.Write(path, []byte(script)); err != nil {
		return err
	}
	if err := p.compiler.checkAlone(diag.NewFile(path, script)); err != nil {
		warnings = append(warnings, diag.Warnf(diag.Span{}, "%s was written, but needs editing before it runs:\n%v", path, err))
	}
	for _, warning := range warnings {
		p.log.Warn(warning)
	}
	return nil
}
