// Package maps reads the script's maps from the kernel into reports, and clears and zeroes them.
//
// One row of the script may lie in many places: the main kernel map, its per-CPU and spare
// companions, several generations, one entry for each bucket of a histogram, keys that hold
// different identities of one stack, and rows that were moved here. Reading merges them all.
package maps

// How print and clear stay exact. Programs put the map's generation in each key, and clear
// raises it. Once the programs that ran at that moment have finished, the rows of earlier
// generations cannot change, so they are moved here, which also frees their room in the
// kernel. A print shows the generations up to its own, and a clear forgets the same ones.
// Zero keeps their keys here. If the script can delete such a key, its key row says whether it has.

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
)

// Everything stands for the generation that includes all others.
const Everything = math.MaxUint64

// A Map is one map of the script.
type Map struct {
	*plan.Map
	Schema *report.Schema
	// windowStart is when the map was declared, cleared or zeroed.
	windowStart time.Time

	kernel  *Kernel
	decoder *values.Decoder
	// stores has the main kernel map last, so that its plain values win. It is nil until the map is opened.
	stores []*kernelMap
	// symbolics are the stacks and symbols in the key.
	symbolics []values.Symbolic
	standIns  []values.Span

	// generation and since are the plan's words, or nil.
	generation, since *atomic.Uint64
	// The kernel has no row of a generation below firstUnmoved, other than key rows.
	firstUnmoved uint64
	// moved has the rows that were taken out of the kernel, and movedKeys the key rows.
	moved, movedKeys generations
	// liveKeys has the key rows that were left there when generations were last moved.
	liveKeys *rowSet
	// windows are those that are open on a map that is another's Windowed, or its own.
	windows []*Window
}

func newMap(layout *plan.Map, kernel *Kernel, decoder *values.Decoder) *Map {
	return &Map{
		Map: layout, Schema: SchemaOf(layout), windowStart: time.Now(), kernel: kernel, decoder: decoder,
		symbolics: values.Symbolics(layout.Key), standIns: values.StandInSpans(layout.Key, 0),
	}
}

func (m *Map) open() (err error) {
	if m.stores != nil {
		return nil
	}
	var stores []*kernelMap
	for _, name := range []string{m.Spare, m.Hot, m.Main} {
		if name == "" {
			continue
		}
		created, err := m.kernel.loader.Map(name)
		if err != nil {
			return err
		}
		store, err := newKernelMap(created)
		if err != nil {
			return err
		}
		stores = append(stores, store)
	}
	if m.Generation.Map != "" {
		m.generation, err = m.kernel.Word(m.Generation)
	}
	if m.HasKeyRows() && err == nil {
		m.since, err = m.kernel.Word(m.Since)
	}
	if err == nil {
		m.stores = stores
	}
	return err
}

// Read reports the rows of the generations up to the given one.
func (m *Map) Read(generation uint64, view View) (*report.Map, error) {
	// An event that has been sent is ahead of its program, which may be about to clear the map.
	if m.generation != nil && generation == m.generation.Load() {
		if err := m.kernel.Wait(); err != nil {
			return nil, err
		}
	}
	if err := m.moveEnded(generation); err != nil {
		return nil, err
	}
	if err := m.forgetDeletedKeys(generation); err != nil {
		return nil, err
	}
	set, err := m.gather(generation)
	if err != nil {
		return nil, err
	}
	return m.reportSet(set, view), nil
}

// reportSet may change the set's rows.
func (m *Map) reportSet(set *rowSet, view View) *report.Map {
	rows, named := m.mergeEqualStacks(set)
	if kind := m.Schema.Kind; m.decoder.Config.DropZeroRows && m.Key != nil && (kind == report.NumberMap || kind == report.AverageMap) {
		rows = slices.DeleteFunc(rows, func(row *row) bool { return m.number(row) == 0 })
	}
	// The top rows are the largest, in whichever order they are then shown.
	byKey, isCut := m.decoder.Config.MapOrder == config.ByKey, view.Top > 0 && view.Top < uint64(len(rows))
	if m.sort(rows, named, byKey && !isCut); byKey && isCut {
		m.sort(rows[len(rows)-int(view.Top):], named, true)
	}
	return m.report(rows, named, view)
}

// gather merges the rows of the generations up to the given one. The caller may change the list of rows, and cannot look them up.
func (m *Map) gather(generation uint64) (*rowSet, error) {
	set, moved := newRowSet(m.Map), m.moved.upTo(generation)
	// A print before a clear usually has nothing to merge, and then needs no copy.
	if generation < m.firstUnmoved && len(moved) == 1 && len(m.symbolics) == 0 {
		set.rows = slices.Clone(moved[0].rows)
		return set, nil
	}
	for _, g := range moved {
		for _, row := range g.rows {
			set.addRow(set.keep(row.key), row)
		}
	}
	if generation < m.firstUnmoved {
		return set, nil
	}
	return set, m.each(func(e *entry) {
		if e.isLast {
			set.addTo(set.lastRow(e.key), e)
		} else if !e.isKeyRow() && m.generationOf(e) <= generation {
			set.add(e)
		}
	})
}

// Waiting returns the generations before the given one that have rows which no clear or zero has dealt with.
func (m *Map) Waiting(generation uint64) (numbers []uint64, err error) {
	err = m.moveEnded(generation)
	for _, g := range m.moved.upTo(generation) {
		if g.number < generation && !g.zeroed {
			numbers = append(numbers, g.number)
		}
	}
	return numbers, err
}

// Clear removes the rows of the generations up to the given one.
func (m *Map) Clear(generation uint64) error {
	m.startWindow()
	if m.generation == nil {
		return m.take(func(*entry) bool { return true })
	}
	err := m.moveEnded(generation)
	m.moved.replace(generation, nil)
	m.movedKeys.replace(generation, nil)
	return err
}

// Zero is Clear, but the keys stay, with empty values. The map must have generations.
func (m *Map) Zero(number uint64) error {
	m.startWindow()
	err := m.moveEnded(number)
	kept := &generation{number: number, rowSet: newRowSet(m.Map), zeroed: true}
	// The keys kept here take no room in the kernel, so only this bounds them. The latest stay.
	limit := int(m.stores[len(m.stores)-1].MaxEntries())
	for _, g := range slices.Backward(m.moved.upTo(number)) {
		for _, row := range g.rows {
			if len(kept.rows) < limit {
				kept.keep(row.key)
			}
		}
	}
	m.moved.replace(number, kept)
	return err
}

// startWindow gives each window a start of its own, however coarse the clock is.
func (m *Map) startWindow() {
	m.windowStart = m.windowStart.Add(max(time.Since(m.windowStart), 1))
}

// forgetDeletedKeys drops the keys that zero has kept, and that have no key row any more.
func (m *Map) forgetDeletedKeys(number uint64) error {
	moved := m.moved.upTo(number)
	if m.since == nil || len(moved) == 0 || !moved[0].zeroed {
		return nil
	}
	live := m.liveKeys
	if number >= m.firstUnmoved {
		live = newRowSet(m.Map)
		err := m.each(func(e *entry) {
			if e.isKeyRow() {
				live.row(e.key)
			}
		})
		if err != nil {
			return err
		}
	}
	cleared := m.movedKeys.upTo(number)
	moved[0].deleteRows(func(row *row) bool {
		return !live.has(row.key) && !slices.ContainsFunc(cleared, func(g *generation) bool { return g.has(row.key) })
	})
	return nil
}

// moveEnded moves the rows of the given generation and earlier ones here, if it has ended.
func (m *Map) moveEnded(generation uint64) error {
	if m.generation == nil || generation < m.firstUnmoved {
		return nil
	}
	current, since := m.generation.Load(), uint32(0)
	if generation >= current {
		return nil
	}
	if m.since != nil {
		since = uint32(m.since.Load())
	}
	if err := m.kernel.Wait(); err != nil {
		return err
	}
	return m.moveBefore(current, since)
}

// moveBefore follows a wait for the programs that may still use an earlier generation.
func (m *Map) moveBefore(current uint64, since uint32) error {
	m.firstUnmoved, m.liveKeys = current, newRowSet(m.Map)
	return m.move(func(e *entry) bool {
		ended := m.generationOf(e) < current
		if e.isKeyRow() && (!ended || e.tag.Generation == since) {
			m.liveKeys.row(e.key)
			return false
		}
		return ended
	})
}

// move takes the chosen entries, which no program may change any more, out of the kernel.
func (m *Map) move(chosen func(*entry) bool) error {
	var final []byte
	return m.take(func(e *entry) bool {
		switch {
		case !chosen(e):
			return false
		case e.isKeyRow():
			m.movedKeys.of(m.generationOf(e), m.Map).row(e.key)
			return true
		case m.Accumulated:
			final = m.makeFinal(append(final[:0], e.key...))
			e.key = final
		}
		m.moved.of(m.generationOf(e), m.Map).add(e)
		return true
	})
}

// generationOf restores the high bits of an entry's generation.
func (m *Map) generationOf(e *entry) uint64 {
	if m.generation == nil {
		return 0
	}
	return m.firstUnmoved + uint64(int32(e.tag.Generation-uint32(m.firstUnmoved)))
}
