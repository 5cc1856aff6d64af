package layout

import (
	"slices"

	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/probe"
)

const (
	// burstKeys is how many new keys one event may add before the kernel's allocator, which
	// cannot refill while interrupts are off, refuses more than a Spare is meant for.
	burstKeys = 8
	// crowdedMaps is the most maps for which a program can afford companions: the kernel
	// lets it use 64, and the stack walker has its own.
	crowdedMaps = 14
)

// usage is what the layout of a map depends on, besides its types.
type usage struct {
	// live is set if the kernel's own events write the map, and not only the runtime's test runs.
	live    bool
	bursty  bool
	crowded bool
	// clearedLive is set if such events clear or zero it, which they can do at any rate.
	clearedLive bool
	// clearIsFollowed is set if an update can come after a clear.
	clearIsFollowed bool
	// clearedAtEnd is set if end may do so, and discardedAtEnd if it is sure to.
	clearedAtEnd, discardedAtEnd bool
	period                       period
	// inBegin and later say how begin and the other probes write the map.
	inBegin, later writes
}

// A period is that of the probes that write a map. It is mixed unless each is a profile probe, with the same one.
type period struct {
	nanoseconds uint64
	mixed       bool
}

func (p *period) add(target probe.Target) {
	if target.Kind != probe.Profile || p.nanoseconds != 0 && p.nanoseconds != target.Period() {
		p.mixed = true
		return
	}
	p.nanoseconds = target.Period()
}

func (p period) only() uint64 {
	if p.mixed {
		return 0
	}
	return p.nanoseconds
}

type writes struct{ assigns, adds bool }

// onlyStartedByAssignment reports whether the map is as in "begin { @n = 0; } probe { @n++; }".
// Once begin has run, such a map only accumulates.
func (u usage) onlyStartedByAssignment() bool {
	return u.inBegin == writes{assigns: true} && u.later == writes{adds: true}
}

var testRun = []probe.Kind{probe.Begin, probe.End, probe.Interval, probe.Self, probe.Test, probe.Bench}

func findUsage(program *checked.Program, windows plan.Windows) map[*checked.Map]usage {
	found := map[*checked.Map]usage{}
	for _, m := range program.Maps {
		if m.Awaited { // The code that is to come may do anything that the map's flags allow.
			found[m] = usage{live: true, clearedLive: m.Cleared, clearIsFollowed: m.Cleared, later: writes{assigns: m.Assigned, adds: true}}
		}
	}
	var atEnd []checked.Stmt
	for _, p := range program.Probes {
		inserts := map[*checked.Map]int{}
		countInserts(p.Body, 1, inserts)
		live := !slices.Contains(testRun, p.Kind)
		starved := live && slices.ContainsFunc(p.Targets, mayRunWithInterruptsOff)
		maps := len(inserts)
		for m := range inserts {
			if hasWindows(m, windows) && !isOnlyUpdated(m) {
				maps++ // its twin
			}
		}
		for m, count := range inserts {
			use := found[m]
			use.live = use.live || live && count > 0
			use.bursty = use.bursty || starved && count > burstKeys
			use.crowded = use.crowded || maps > crowdedMaps
			found[m] = use
		}
		noteWrites(p, found)
		noteClears(p, live, found)
		if p.Kind == probe.End {
			atEnd = append(atEnd, p.Body...)
			noteDiscarded(p, found)
		}
	}
	for m := range UpdatedAfter(atEnd, checked.Clear) {
		use := found[m]
		use.clearIsFollowed = true
		found[m] = use
	}
	return found
}

func mayRunWithInterruptsOff(target probe.Target) bool {
	switch target.Kind {
	case probe.Uprobe, probe.Uretprobe, probe.USDT:
		return false
	case probe.Tracepoint:
		return target.Group != "syscalls" && target.Group != "raw_syscalls"
	}
	return true
}

func noteWrites(p *checked.Probe, found map[*checked.Map]usage) {
	walk.Each(p.Body, func(node walk.Node) bool {
		m, inserting := walk.Map(node)
		if !inserting {
			return true
		}
		use := found[m]
		w := &use.later
		if p.Kind == probe.Begin {
			w = &use.inBegin
		}
		_, assigns := node.(*checked.MapSet)
		w.assigns, w.adds = w.assigns || assigns, w.adds || !assigns
		for _, target := range p.Targets {
			use.period.add(target)
		}
		found[m] = use
		return true
	})
}

func noteClears(p *checked.Probe, live bool, found map[*checked.Map]usage) {
	walk.Each(p.Body, func(node walk.Node) bool {
		if call, ok := node.(*checked.Call); ok && (call.Fn == checked.Clear || call.Fn == checked.Zero) {
			use := found[call.Map]
			use.clearedLive = use.clearedLive || live
			use.clearIsFollowed = use.clearIsFollowed || p.Kind != probe.End
			use.clearedAtEnd = use.clearedAtEnd || p.Kind == probe.End
			found[call.Map] = use
		}
		return true
	})
}

// UpdatedAfter returns the maps that some code may change after it has passed them to one of the intrinsics.
func UpdatedAfter(code []checked.Stmt, intrinsics ...checked.Intrinsic) map[*checked.Map]bool {
	passed, updated := map[*checked.Map]bool{}, map[*checked.Map]bool{}
	note := func(node walk.Node) bool {
		m, inserts := walk.Map(node)
		call, isCall := node.(*checked.Call)
		if isCall && slices.Contains(intrinsics, call.Fn) {
			passed[m] = true
		} else if passed[m] && (inserts || isCall && call.Fn == checked.Delete) {
			updated[m] = true
		}
		return true
	}
	walk.Each(code, func(node walk.Node) bool {
		if !walk.IsLoop(node) {
			return note(node)
		}
		// The start of a turn comes after the end of the one before.
		walk.Each(node, note)
		walk.Each(node, note)
		return false
	})
	return updated
}

// countInserts gives an entry to every map that the code touches in the kernel.
func countInserts(code walk.Node, weight int, inserts map[*checked.Map]int) {
	walk.Each(code, func(node walk.Node) bool {
		switch m, inserting := walk.Map(node); {
		case inserting:
			inserts[m] += weight
		case m != nil && m.ReadBack:
			inserts[m] += 0
		}
		if weight == 1 && walk.IsLoop(node) {
			countInserts(node, burstKeys+1, inserts)
			return false
		}
		return true
	})
}
