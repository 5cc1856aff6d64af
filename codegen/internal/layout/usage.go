package layout

import (
	"slices"

	"sonde/codegen/internal/walk"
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
}

var testRun = []probe.Kind{probe.Begin, probe.End, probe.Interval, probe.Self, probe.Test, probe.Bench}

func findUsage(probes []*checked.Probe) map[*checked.Map]usage {
	found := map[*checked.Map]usage{}
	for _, p := range probes {
		inserts := map[*checked.Map]int{}
		countInserts(p.Body, 1, inserts)
		live := !slices.Contains(testRun, p.Kind)
		for m, count := range inserts {
			found[m] = usage{
				live:    found[m].live || live && count > 0,
				bursty:  found[m].bursty || live && count > burstKeys,
				crowded: found[m].crowded || len(inserts) > crowdedMaps,
			}
		}
	}
	return found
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
