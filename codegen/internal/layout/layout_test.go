package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"sonde/bpf/features"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

func TestAMapGetsOnlyWhatItsUseCallsFor(t *testing.T) {
	count := types.AggregateOf(types.Aggregation{Function: types.Count}, false)
	keyed := checked.Map{Key: types.Uint32, Value: count, MaxEntries: 131072}
	with := func(change func(*checked.Map)) checked.Map {
		m := keyed
		change(&m)
		return m
	}
	readBack := with(func(m *checked.Map) { m.ReadBack, m.Cleared = true, true })
	for name, test := range map[string]struct {
		m                 checked.Map
		kind              probe.Kind
		inLoop, oldKernel bool
		then              checked.Intrinsic
		want              string
	}{
		"counted":                   {m: keyed, kind: probe.Profile, want: "key 8: m 131072 grows, m_spare 4096, m_hot 512"},
		"only begin":                {m: keyed, kind: probe.Begin, want: "key 8: m 131072 grows"},
		"in bursts":                 {m: keyed, kind: probe.Profile, inLoop: true, want: "key 8: m 131072, m_hot 512"},
		"in a uprobe's loop":        {m: keyed, kind: probe.Uprobe, inLoop: true, want: "key 8: m 131072 grows, m_spare 4096, m_hot 512"},
		"on an old kernel":          {m: keyed, kind: probe.Profile, oldKernel: true, want: "key 8: m 131072, m_hot 512"},
		"cleared":                   {m: with(func(m *checked.Map) { m.Cleared = true }), kind: probe.Begin, want: "key 16: m 262144 grows"},
		"read back":                 {m: readBack, kind: probe.Kprobe, want: "key 8: m 131072 grows, m_spare 4096"},
		"read back, and cleared":    {m: readBack, kind: probe.Interval, then: checked.Clear, want: "key 16: m 262144 grows"},
		"read back, and zeroed":     {m: readBack, kind: probe.End, then: checked.Zero, want: "key 16: m 524288 grows"},
		"cleared at the end":        {m: readBack, kind: probe.End, then: checked.Clear, want: "key 8: m 131072 grows"},
		"used after that":           {m: readBack, kind: probe.End, then: checked.Clear, inLoop: true, want: "key 16: m 262144 grows"},
		"without keys":              {m: with(func(m *checked.Map) { m.Key = nil }), kind: probe.Kprobe, want: "key 8: m 1, m_hot 1"},
		"without keys, and cleared": {m: with(func(m *checked.Map) { m.Key, m.Cleared = nil, true }), kind: probe.Begin, want: "key 8: m 1024"},
		"without keys, cleared, and asked to be larger": {
			m: with(func(m *checked.Map) { m.Key, m.Cleared, m.MaxEntries = nil, true, 500000 }), kind: probe.Begin, want: "key 8: m 500000 grows",
		},
		"more rows than can be asked for": {
			m: with(func(m *checked.Map) {
				m.Value, m.MaxEntries = types.AggregateOf(types.Aggregation{Function: types.Hist}, false), 1<<30+1
			}), kind: probe.Begin, want: "key 16: m 4294967295 grows",
		},
		"large keys on an old kernel": {
			m: with(func(m *checked.Map) { m.Key = types.TupleOf(types.Uint64, types.StringOf(1024), types.StringOf(16)) }), kind: probe.Kprobe, oldKernel: true, want: "key 8: m 59493",
		},
	} {
		t.Run(name, func(t *testing.T) {
			body := []checked.Stmt{&checked.Aggregate{Map: &test.m}}
			if test.m.Zeroed = test.then == checked.Zero; test.then != "" {
				body = append(body, &checked.Eval{X: &checked.Call{Fn: test.then, Map: &test.m}})
			}
			if test.inLoop {
				body = []checked.Stmt{&checked.While{Body: body}}
			}
			state := layout.NewState("state")
			program := &checked.Program{Probes: []*checked.Probe{{Kind: test.kind, Targets: []probe.Target{{AttachPoint: probe.AttachPoint{Kind: test.kind}}}, Body: body}}}
			laid := layout.NewPlanner(program, &state, false, plan.NoWindows, func(features.Feature) bool { return !test.oldKernel }).Map(&test.m, "m")
			var stores []string
			for _, spec := range laid.Specs {
				stores = append(stores, fmt.Sprint(spec.Name, " ", spec.MaxEntries, map[bool]string{true: " grows"}[spec.Flags != 0]))
			}
			if got := fmt.Sprintf("key %d: %s", laid.KeySize, strings.Join(stores, ", ")); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
