package session

import (
	"errors"
	"os"
	"slices"

	"sonde/codegen"
	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/system"
	"sonde/runtime/internal/tracee"
)

// A compiler checks units and generates their code. It keeps what the attached ones have declared.
type compiler struct {
	options *parsedOptions
	log     *diagnostics.Log
	kernel  *kernel
	tracees *tracee.Set
	probes  *probes.Set
	units   *unitList

	scope *lang.Scope
	// entries are those of the live units and of the units that ran once.
	entries []*lang.Entry
	// generator comes with the first unit that is compiled.
	generator *codegen.Compiler
}

func (c *compiler) dumpTree(script *diag.File) {
	if c.log.Shows(diagnostics.Tree) {
		if tree, err := lang.DumpSyntax(script); err == nil { // check reports the error.
			c.log.Dump("Tree", tree)
		}
	}
}

// check prints nothing, and declares nothing.
func (c *compiler) check(script *diag.File) (*Unit, error) {
	c.probes.Refresh()
	program, scope, err := lang.Check(script, c.scope, c.checkerOptions())
	if list, ok := errors.AsType[diag.List](err); ok && c.options.NoWarnings {
		return nil, list.Only(diag.Error)
	}
	if err != nil {
		return nil, err
	}
	return &Unit{checked: program, scope: scope, late: lateState{interest: c.probes.Interest(), awaited: program.Awaited}}, nil
}

// checkExtension checks a live unit's blocks again, for the file that probes.Offer has at hand.
// It returns nil if that file has none of the probes that the run wants.
func (c *compiler) checkExtension(u *Unit) (*Unit, error) {
	program, scope, err := lang.CheckLate(u.scope, c.scope, c.checkerOptions())
	if err != nil || c.selectProbes(program) != nil || len(program.Probes) == 0 {
		return nil, err
	}
	return &Unit{checked: program, scope: scope}, nil
}

func (c *compiler) checkerOptions() lang.Options {
	o := c.options
	options := lang.Options{
		System: system.System{Set: c.probes}, LookupEnv: os.LookupEnv,
		Positional: o.Positional, Named: o.Named,
		IncludeDirs: o.IncludeFolders, Includes: o.Includes,
		Unsafe: o.Unsafe, HasChild: c.tracees.HasCommand(), Interactive: o.Interactive, Timeline: o.format.Timeline,
	}
	if c.tracees.Any() { // Otherwise no file is attached later.
		options.Awaits = func(point probe.AttachPoint) bool {
			return o.tracesScript() && c.probes.Awaits(point, o.Follow && !o.FollowImplied || c.tracees.InCgroup())
		}
	}
	return options
}

// reportOn prints a checked program's warnings, and says which probes have no target yet.
func (c *compiler) reportOn(program *checked.Program) {
	for _, warning := range program.Warnings {
		c.log.Warn(warning)
	}
	if c.log.Shows(diagnostics.Types) {
		c.log.Dump("Types", lang.DumpProgram(program))
	}
	said := map[string]bool{}
	for _, awaited := range program.Awaited {
		if missing := awaited.Missing; program.Config.MissingProbes != config.Ignore && !c.options.NoWarnings && !said[missing.Message] {
			said[missing.Message] = true
			c.log.Sayf("Waiting for a file that is loaded later, since so far: %s", report.Printable(missing.Message))
		}
	}
}

// commit lets later units use what an attached one has declared.
func (c *compiler) commit(u *Unit) {
	entry := u.scope.Entry()
	entry.Live = u.Stays()
	c.scope, c.entries = u.scope, append(c.entries, entry)
}

// forgetEntry leaves a unit out of replay.
func (c *compiler) forgetEntry(u *Unit) {
	c.entries = slices.DeleteFunc(c.entries, func(e *lang.Entry) bool { return e == u.scope.Entry() })
}

// usesMap reports whether a unit names a map.
func (c *compiler) usesMap(u *Unit, name string) bool { return u.scope.Entry().Names(c.scope, name) }

// forgetMap frees a map's name.
func (c *compiler) forgetMap(name string) { c.scope = c.scope.Without(name) }

// replay returns a script that repeats the entries, and what keeps it from doing so.
func (c *compiler) replay() (script string, warnings diag.List) { return c.scope.Replay(c.entries) }

// checkAlone checks a script as a new run would.
func (c *compiler) checkAlone(script *diag.File) error {
	options := c.checkerOptions()
	options.Interactive, options.Named = false, nil
	_, _, err := lang.Check(script, nil, options)
	return err
}
