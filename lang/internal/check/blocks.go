package check

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// block is an action block, and the groups of targets that it is checked for.
type block struct {
	*syntax.Probe
	file    *diag.File
	isEntry bool // bare statements at the prompt
	points  []probe.AttachPoint
	targets []probe.Target
	dropped []probe.Target // by a comptime predicate
	groups  []*group
	facets  facet
	// awaited is set if a probe waits for its file, and namesProbe if the code uses the probe builtin.
	awaited, namesProbe bool
}

// facet is a way in which targets differ. Targets share a group, and so a
// program, unless they differ in a way that the block turns out to depend on.
type facet uint8

const (
	bySignature facet = 1 << iota
	byFile
	byAddress
	byConvention
	// byPlace sets apart even the targets of one address, which may be different inlined calls.
	byPlace
)

type group struct {
	block     *block
	targets   []probe.Target
	missing   bool // its one target is only a name, which the host has not found
	expansion expansion
	signature *probe.Signature
	args      *checked.Compose
	partial   map[checked.Expr]partial
	lacks     diag.List // a warning for each args that is used whole, and is not whole
	argsRead  []string

	lists map[string]*probe.Signature // the locals and the results
	// guards leave the block in a process that is not running each of within.
	guards []checked.Stmt
	within []host.Program
	// printed has the calls that print. speculation is nil unless the block may hold their events back.
	printed     []*checked.Call
	speculation *checked.Var
	// needsEntry is set by an AtEntry, and callID is as for the checked.Probe.
	needsEntry bool
	callID     checked.Expr
}

var noTarget probe.Target

func (g *group) first() probe.Target { return g.targets[0] }

func (g *group) kind() probe.Kind { return g.first().Kind }

func entryBlock(file *diag.File, body *syntax.Block) *block {
	points := []probe.AttachPoint{{Kind: probe.Begin, Span: fileEnv(file).span(body)}}
	return &block{Probe: &syntax.Probe{Node: body.Node, Body: body}, file: file, isEntry: true, points: points}
}

var selfContained = []probe.Kind{probe.Begin, probe.End, probe.Test, probe.Bench, probe.Self, probe.Interval, probe.Profile, probe.Watchpoint}

func (c *checker) expandBlocks() {
	total := 0
	for _, b := range c.blocks {
		var unmatched []probe.AttachPoint
		for _, ap := range b.points {
			targets, err := []probe.Target{{AttachPoint: ap}}, error(nil)
			if !slices.Contains(selfContained, ap.Kind) {
				targets, err = c.options.System.Expand(ap)
			}
			switch {
			case err != nil:
				c.reportMissing(b, ap, err, ap.Span)
			case len(targets) == 0 && (ap.HasWildcard() || ap.HasAlternatives()):
				unmatched = append(unmatched, ap)
			case len(targets) == 0:
				c.reportMissing(b, ap, noMatch{ap}, ap.Span)
			}
			// The runtime applies max_probes, with an exact count. This only spares it a hopeless script.
			if total > max(maxTargets, c.config.MaxProbes) && len(targets) > 0 {
				panic(overLimit{diag.Errorf(ap.Span, "The script has over %d probes, more than the limit of %d", total, c.config.MaxProbes).Hintf("raise max_probes")})
			}
			total += len(targets)
			b.targets = append(b.targets, targets...)
		}
		if len(b.targets) == 0 && len(unmatched) > 0 {
			first := max(0, slices.IndexFunc(unmatched, c.awaits))
			c.reportMissing(b, unmatched[first], noMatch{unmatched[first]}, fileEnv(b.file).span(b))
		}
		c.applyComptimePredicate(b)
		c.regroup(b)
	}
}

// applyComptimePredicate drops the targets for which a comptime predicate is false. The rest have no need of it.
func (c *checker) applyComptimePredicate(b *block) {
	if c.env = fileEnv(b.file); b.Predicate == nil || !c.isComptime(b.Predicate) {
		return
	}
	b.targets = slices.DeleteFunc(b.targets, func(target probe.Target) bool {
		c.env, c.group = fileEnv(b.file), &group{block: b, targets: []probe.Target{target}, partial: map[checked.Expr]partial{}, lists: map[string]*probe.Signature{}}
		value, _ := constantOf(c.condition(b.Predicate))
		if value == 0 {
			b.dropped = append(b.dropped, target)
		}
		return value == 0
	})
	b.Probe = &syntax.Probe{Node: b.Node, Body: b.Body}
}

type noMatch struct{ probe.AttachPoint }

func (e noMatch) Error() string {
	return fmt.Sprintf("No matches for %s %s", e.Kind, strings.TrimPrefix(e.String(), string(e.Kind)+":"))
}

func (noMatch) Unwrap() error { return fs.ErrNotExist }

func expansionError(ap probe.AttachPoint, err error) *diag.Diagnostic {
	inner, ok := errors.AsType[*diag.Diagnostic](err)
	if !ok {
		return diag.Errorf(ap.Span, "%v", err)
	}
	d := diag.Errorf(ap.Span, "%s", inner.Message)
	d.Hint = inner.Hint
	return d
}

// reportMissing lets a probe wait for its file, if it may. Any later target within metBy then stands for it.
func (c *checker) reportMissing(b *block, ap probe.AttachPoint, err error, metBy diag.Span) {
	d := expansionError(ap, err)
	if errors.Is(err, fs.ErrNotExist) {
		if c.awaits(ap) {
			b.awaited, c.awaitedProbes = true, append(c.awaitedProbes, checked.Awaited{Missing: d, MetBy: metBy})
			return
		}
		switch c.config.MissingProbes {
		case config.Ignore:
			return
		case config.Warn:
			d.Severity = diag.Warning
		}
	}
	c.report(d)
}

func (c *checker) regroup(b *block) {
	b.groups = nil
	byKey := map[string]*group{}
	for _, target := range b.targets {
		key := c.groupKey(target, b.facets)
		if byKey[key] == nil {
			byKey[key] = &group{block: b}
			b.groups = append(b.groups, byKey[key])
		}
		byKey[key].targets = append(byKey[key].targets, target)
	}
	if len(b.targets) == 0 {
		b.groups = []*group{standInGroup(b)}
	}
}

func (c *checker) groupKey(target probe.Target, facets facet) string {
	var key strings.Builder
	fmt.Fprintln(&key, target.Kind, target.Label)
	if facets&byFile != 0 {
		fmt.Fprintln(&key, target.Path)
		if target.Kind != probe.Tracepoint && target.Path == "" {
			fmt.Fprintln(&key, target.Group)
		}
	}
	if facets&(byAddress|byPlace) != 0 {
		fmt.Fprintln(&key, target.Address)
	}
	if facets&byPlace != 0 {
		fmt.Fprintln(&key, target.Inlined)
	}
	if facets&byConvention != 0 {
		fmt.Fprintln(&key, target.Convention)
	}
	if facets&bySignature != 0 {
		signature, err := c.options.System.Signature(target)
		fmt.Fprintln(&key, err != nil, signature.Args, signature.Result, signature.CallID)
		for _, arg := range signature.Args { // Structs of one name may differ from file to file, and within one.
			t := arg.Type
			for t.Elem != nil {
				t = t.Elem
			}
			if t.Kind == types.Struct && (target.Kind == probe.Uprobe || target.Kind == probe.Uretprobe) {
				fmt.Fprintf(&key, "%p\n", t)
			}
		}
	}
	return key.String()
}

// dependOn notes that the present block's meaning varies with a facet of its targets.
func (c *checker) dependOn(f facet) { c.group.block.facets |= f }

// checkBlock checks b for each group, splitting the groups for as long as that shows new facets.
func (c *checker) checkBlock(b *block) []*checked.Probe {
	var probes []*checked.Probe
	for i := 0; i < len(b.groups); i++ {
		facets, groups, reported := b.facets, b.groups, len(c.found)
		if len(b.targets) == 0 {
			c.checkLeftOut(groups[i])
			continue
		}
		probes = append(probes, c.checkGroup(groups[i]))
		if b.facets == facets {
			continue
		}
		if c.regroup(b); len(b.groups) == len(groups) {
			b.groups = groups
		} else {
			probes, i, c.found = nil, -1, c.found[:reported]
		}
	}
	return probes
}

func (c *checker) checkGroup(g *group) *checked.Probe {
	b := g.block
	c.group, c.vars, g.lacks, g.guards, g.within = g, nil, nil, nil, nil
	g.printed, g.speculation = nil, nil
	if g.partial = map[checked.Expr]partial{}; g.lists == nil {
		g.lists = map[string]*probe.Signature{}
	}
	c.env = &env{file: b.file, expansion: &g.expansion}
	body := c.enter(b.Body)
	cond := checked.Expr(boolean(true, diag.Span{}))
	if b.Predicate != nil {
		cond = c.condition(b.Predicate)
	}
	var stmts []checked.Stmt
	if b.isEntry {
		stmts = c.entry(b.Body)
	} else {
		stmts = c.body(b.Body)
	}
	body = slices.Concat(g.guards, c.tagEvents(), body, ifStmt(cond, stmts, nil))
	for _, warning := range g.lacks {
		c.report(warning)
	}
	p := &checked.Probe{Span: c.span(b), Kind: g.kind(), Targets: g.targets, Vars: c.vars, Body: body, ArgsRead: g.argsRead}
	c.addEntries(p)
	return p
}

// entry checks statements typed at the prompt, and prints a last expression that has no semicolon.
func (c *checker) entry(b *syntax.Block) []checked.Stmt {
	leading, last := splitResult(b)
	stmts := c.stmts(leading)
	if last == nil {
		return stmts
	}
	if m, ok := last.(*syntax.Map); ok && m.Keys == nil {
		last = &syntax.Call{Node: m.Node, Name: "print", Args: []syntax.Expr{m}}
	}
	x := c.expr(last)
	if isValue(x) {
		x = intrinsic(checked.Print, void, x.Span(), c.show(x))
	}
	return reachable(append(stmts, c.discard(x)...))
}
