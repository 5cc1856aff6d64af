package layout

// The runtime empties a map as it takes a window of it. So a map that the script has a use of its own for gets a twin for that.

import (
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

func hasWindows(m *checked.Map, windows plan.Windows) bool {
	return windows != plan.NoWindows && m.Value.Kind == types.Aggregate && m.Value.Aggregation.Function != types.TSeries
}

func evicts(m *checked.Map) bool {
	return m.Storage == checked.LRUHash || m.Storage == checked.PerCPULRUHash
}

func isOnlyUpdated(m *checked.Map) bool { return !m.ReadBack && !m.Cleared && !m.Printed && !evicts(m) }

func (p *Planner) addTwin(laid *Map, m *checked.Map) {
	twin, use := *laid.Map, p.usage[m]
	twin.Main, twin.Accumulated, twin.Generation, twin.Since = laid.Main+"_twin", true, p.state.NewWord(), plan.Word{}
	// A small map may be enough for the script, which deletes keys, but the twin has all since the last cut.
	twin.MaxKeys = max(m.MaxEntries, usualKeys)
	laid.Windowed, laid.Twin = &twin, &Map{Map: &twin, Buckets: laid.Buckets}

	// Rows that nobody takes out would fill the map, and then be reported as lost. Collectors read those of a gauge.
	isGauge := !laid.Adds() && laid.Buckets == 1
	isShown := m.Printed || p.program.Config.PrintMapsOnExit && (!use.discardedAtEnd || use.clearIsFollowed)
	laid.OnlyTwin = laid.Accumulated && !isGauge && (p.windows == plan.PrintWindows || !isShown)

	use.clearedLive = false
	p.addStores(laid.Twin, &checked.Map{Key: m.Key, MaxEntries: twin.MaxKeys}, use)
	laid.Specs = append(laid.Specs, laid.Twin.Specs...)
}

// noteDiscarded finds the maps that an end probe clears before it can take a branch.
func noteDiscarded(end *checked.Probe, found map[*checked.Map]usage) {
	for _, statement := range end.Body {
		eval, ok := statement.(*checked.Eval)
		if !ok {
			return
		}
		call, ok := eval.X.(*checked.Call)
		if !ok {
			return
		}
		if call.Fn == checked.Clear {
			use := found[call.Map]
			use.discardedAtEnd = true
			found[call.Map] = use
		}
	}
}
