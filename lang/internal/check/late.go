package check

// A traced process may load a file while the run is under way. The blocks on user probes are then
// checked again for the targets in that file, as a further unit whose maps are already frozen.
// So the first check leaves room: for a longer probe name, and for what a block that has no
// target yet will do with its maps.

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// lateNameBytes is how much longer the name of a later target may be.
const lateNameBytes = 128

func isInFile(ap probe.AttachPoint) bool {
	return slices.Contains([]probe.Kind{probe.Uprobe, probe.Uretprobe, probe.USDT}, ap.Kind)
}

// keepForLate notes the blocks as they were written.
func (c *checker) keepForLate() {
	for _, b := range c.blocks {
		if points := slices.DeleteFunc(slices.Clone(b.points), func(ap probe.AttachPoint) bool { return !isInFile(ap) }); len(points) > 0 {
			c.inFiles = append(c.inFiles, block{Probe: b.Probe, file: b.file, points: points})
		}
	}
}

// mayGrow reports whether a block may get more targets.
func (c *checker) mayGrow(b *block) bool {
	return c.options.Awaits != nil && !c.late && slices.ContainsFunc(b.points, isInFile)
}

// Late checks a unit's blocks for the targets that the System now gives. present is the latest scope.
func Late(unit, present *Scope, options Options) (program *checked.Program, scope *Scope, failure diag.List) {
	c := &checker{Scope: present.extend(), options: options, defines: map[string]define{}, withViews: map[*types.Type]bool{}, late: true}
	defer recoverLimit(&failure)
	c.config, c.macros, c.cDecls = unit.config, unit.macros, unit.cDecls
	for _, b := range unit.inFiles {
		for _, ap := range b.points {
			targets, err := options.System.Expand(ap)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !ap.HasWildcard() && ap.Path != "" {
				c.report(expansionError(ap, err))
			}
			b.targets = append(b.targets, targets...)
		}
		if c.applyComptimePredicate(&b); len(b.targets) > 0 {
			c.regroup(&b)
			c.blocks = append(c.blocks, &b)
		}
	}
	probes := c.walkToFixpoint()
	maps := c.finishMaps()
	if c.failed() {
		return nil, nil, c.found.Only(diag.Error)
	}
	c.config, c.macros, c.cDecls, c.last = present.config, present.macros, present.cDecls, present.last
	return &checked.Program{Config: unit.config, Probes: probes, Maps: maps, Texts: c.texts}, c.Scope, nil
}

func (c *checker) awaits(ap probe.AttachPoint) bool {
	return isInFile(ap) && c.options.Awaits != nil && c.options.Awaits(ap)
}

// isDormant reports whether a block has no target, and may get some.
func (c *checker) isDormant(b *block) bool { return len(b.targets)+len(b.dropped) == 0 && c.mayGrow(b) }

// checkDormant checks a block that has no target yet. Its mistakes count now, unless they may be for want of its file.
func (c *checker) checkDormant(g *group) {
	c.vars, c.leftOut, c.dormant = nil, true, true
	c.muted++
	c.checkGroup(g)
	if c.muted--; g.block.awaited && g.block.facets&^byConvention == 0 && !g.block.namesProbe {
		c.checkGroup(g)
	}
	c.leftOut, c.dormant = false, false
}

// roomForLateNames returns how many bytes the probe builtin needs beyond those of the present targets.
func (c *checker) roomForLateNames() int {
	b := c.group.block
	b.namesProbe = true
	varies := func(ap probe.AttachPoint) bool {
		return isInFile(ap) && (ap.HasWildcard() || ap.HasAlternatives() || !strings.Contains(ap.Path, "/"))
	}
	if c.mayGrow(b) && slices.ContainsFunc(b.points, varies) {
		return lateNameBytes
	}
	return 0
}
