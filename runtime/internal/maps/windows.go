package maps

// Windows give an aggregation's samples to readers other than the script: a file for each minute, a
// scrape, a push. A cut raises the generation of each plan.Map.Windowed, waits for the running
// programs, and moves the rows out of the kernel into every window that is open. So each sample is
// in each such window exactly once, whatever other readers do, and what no window holds is forgotten.

import (
	"slices"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/report"
)

// A Window gathers the samples of one map between two cuts.
type Window struct {
	// Forgotten counts the rows that ForgetIdle has cost.
	Forgotten uint64

	set     *Set
	source  *Map
	rows    *rowSet
	start   time.Time
	maxRows int
	refused uint64
	// updated, unless nil, has the time of each row's last sample.
	updated map[*row]time.Time
	idle    time.Duration
}

// Open returns a window that starts at the last cut. The map must have a Windowed.
func (s *Set) Open(layout *plan.Map, maxRows int) *Window {
	source := s.maps[layout.Windowed]
	w := &Window{set: s, source: source, rows: newRowSet(source.Map), start: s.lastCut, maxRows: maxRows}
	source.windows = append(source.windows, w)
	return w
}

// Start puts the start of all windows at the present, when the probes are about to go live.
func (s *Set) Start() {
	s.lastCut = time.Now()
	for _, m := range s.maps {
		for _, w := range m.windows {
			w.start = s.lastCut
		}
	}
}

// LastCut returns where all windows end.
func (s *Set) LastCut() time.Time { return s.lastCut }

// Cut brings all windows up to now.
func (s *Set) Cut() error {
	s.decoder.ForgetNames() // Most of a window's stacks are not in the next.
	var sources []*Map
	for layout := range s.maps {
		if layout.Windowed == nil {
			continue
		}
		err := s.With(layout.Windowed, func(m *Map) error {
			m.generation.Add(1)
			sources = append(sources, m)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if s.lastCut = time.Now(); sources == nil {
		return nil
	}
	if err := s.kernel.Wait(); err != nil {
		return err
	}
	for _, m := range sources {
		current := m.generation.Load()
		if err := m.moveBefore(current, 0); err != nil {
			return err
		}
		for _, g := range m.moved.upTo(current - 1) {
			for _, w := range m.windows {
				w.add(g.rowSet)
			}
		}
		m.moved.replace(current-1, nil)
	}
	return nil
}

func (w *Window) add(ended *rowSet) {
	left := w.addWhatFits(ended.rows)
	if left != nil && w.updated != nil {
		w.dropIdle()
		left = w.addWhatFits(left)
	}
	for _, row := range left {
		w.refused += max(row.count, 1)
	}
}

func (w *Window) addWhatFits(rows []*row) (left []*row) {
	for _, added := range rows {
		if len(w.rows.rows) >= w.maxRows && !w.rows.has(added.key) {
			left = append(left, added)
			continue
		}
		row := w.rows.keep(added.key)
		if w.rows.addRow(row, added); w.updated != nil {
			w.updated[row] = w.set.lastCut
		}
	}
	return left
}

// ForgetIdle has a window that is full make room, by dropping the rows that have had no sample for so long.
// It comes before the first cut, and is for a window that is never restarted.
func (w *Window) ForgetIdle(idle time.Duration) { w.idle, w.updated = idle, map[*row]time.Time{} }

// dropIdle copies the rows that stay, since they are allocated many at a time. Rows that are reported as one go
// only together, or their total would fall. So an idle one is added to its fellow, as after a container's restart.
func (w *Window) dropIdle() {
	isIdle := func(row *row) bool { return w.set.lastCut.Sub(w.updated[row]) >= w.idle }
	if !slices.ContainsFunc(w.rows.rows, isIdle) {
		return
	}
	rows, updated, byValue := newRowSet(w.rows.Map), map[*row]time.Time{}, map[string]*row{}
	var idle []*row
	for _, row := range w.rows.rows {
		if isIdle(row) {
			idle = append(idle, row)
			continue
		}
		kept := rows.keep(row.key)
		rows.addRow(kept, row)
		updated[kept], byValue[w.source.valueKey(row.key)] = w.updated[row], kept
	}
	for _, row := range idle {
		if fellow := byValue[w.source.valueKey(row.key)]; fellow != nil {
			rows.addRow(fellow, row)
		} else {
			w.Forgotten++
		}
	}
	w.rows, w.updated = rows, updated
}

// Read reports the window up to the last cut.
func (w *Window) Read(view View) *report.Map {
	copied := newRowSet(w.source.Map)
	for _, row := range w.rows.rows {
		copied.addRow(copied.keep(row.key), row)
	}
	return w.report(copied, view)
}

// Take is Read, and then starts the window again at that cut.
func (w *Window) Take(view View) *report.Map {
	r := w.report(w.rows, view)
	w.Restart()
	return r
}

// Restart empties the window, which then starts at the last cut.
func (w *Window) Restart() {
	w.rows, w.start, w.refused = newRowSet(w.source.Map), w.set.lastCut, 0
}

func (w *Window) report(rows *rowSet, view View) *report.Map {
	r := w.source.reportSet(rows, view)
	r.Start, r.End, r.Refused = w.start, w.set.lastCut, w.refused
	return r
}

// Close forgets the window.
func (w *Window) Close() {
	w.source.windows = slices.DeleteFunc(w.source.windows, func(other *Window) bool { return other == w })
}
