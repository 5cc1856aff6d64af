package events

// A run with windows takes its aggregations out of the kernel as it goes: see maps.Window.
// With --every each window is printed, in the place of the script's own prints of those maps.
// Otherwise a window that lasts the whole run stands in for such a map at the end.

import (
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/report"
)

const (
	// cutInterval keeps the kernel's maps from filling while no reader asks.
	cutInterval = 10 * time.Second
	// maxUnaskedKeys bounds a map that is kept only in case somebody looks at the end of a long run.
	// A stack takes some ten times the memory of another key.
	maxUnaskedKeys, maxUnaskedStacks = 1 << 13, 1 << 10
)

type windows struct {
	open map[*plan.Map]*maps.Window
	// start and end are those of the present window of --every. They are zero until StartWindows.
	start, end time.Time
	cutTimer   timer
}

func (d *Dispatcher) openWindow(layout *plan.Map) {
	if !d.isPrintedByWindows(layout) && (layout.Windowed != layout || !d.options.Settings.PrintMapsOnExit) {
		return
	}
	rows := layout.Windowed.MaxKeys
	if schema := maps.SchemaOf(layout); d.isUnasked() && schema.IsStackMap() {
		rows = min(rows, maxUnaskedStacks)
	} else if d.isUnasked() {
		rows = min(rows, maxUnaskedKeys)
	}
	if d.windows.open == nil {
		d.windows.open = map[*plan.Map]*maps.Window{}
	}
	d.windows.open[layout] = d.Maps.Open(layout, rows)
}

// isUnasked reports whether the last print is only a by-product of serving collectors.
func (d *Dispatcher) isUnasked() bool { return d.options.Every == 0 && !d.options.HasFile }

// StartWindows starts the clock of --every. It comes just before the probes go live.
func (d *Dispatcher) StartWindows() {
	d.Maps.Start()
	if d.options.Every > 0 {
		d.windows.start, d.windows.end = d.Maps.LastCut(), d.Maps.LastCut().Add(d.options.Every)
		d.output.StartWindow(d.windows.start)
	}
}

// WindowEnd returns when the next poll is due for the sake of a window, or the zero time.
func (d *Dispatcher) WindowEnd() time.Time { return d.windows.end }

func (d *Dispatcher) pollWindows() {
	w, now := &d.windows, time.Now()
	if w.end.IsZero() || now.Before(w.end) {
		if d.options.Windowed && w.cutTimer.due(cutInterval) {
			d.output.Fail(d.Maps.Cut())
		}
		return
	}
	d.printWindows()
	d.output.EndWindow()
	d.output.StartWindow(w.start)
	// A window that has ended late does not shift the later ones.
	w.end = w.end.Add((now.Sub(w.end)/d.options.Every + 1) * d.options.Every)
}

// cutForPrint comes before the maps of a window, or of the whole run, are printed.
func (d *Dispatcher) cutForPrint() {
	d.output.Fail(d.Maps.Cut())
	if d.options.Every > 0 && d.output.Series == nil { // A file of its own has the time in its name.
		d.output.Put(report.Window{Start: d.windows.start, End: d.Maps.LastCut()}, 0)
	}
	d.windows.start = d.Maps.LastCut()
}

// printWindows prints what --every does.
func (d *Dispatcher) printWindows() {
	d.cutForPrint()
	for _, layout := range d.Maps.Layouts() {
		if layout.Windowed != nil || !layout.Printed && !layout.Temporary {
			d.printWhole(layout)
		}
	}
}

// printWhole prints a map's window if it has one, and otherwise all its rows.
func (d *Dispatcher) printWhole(layout *plan.Map) {
	view := maps.View{Top: uint64(d.options.Top), CountsOmitted: true}
	window := d.windows.open[layout]
	if window == nil {
		d.output.Fail(d.Maps.With(layout, func(m *maps.Map) error { return d.print(m, maps.Everything, view) }))
		return
	}
	r := window.Take(view)
	if r.Refused > 0 && !d.options.NoWarnings {
		remedy := "Raise max_map_keys"
		if d.isUnasked() && layout.MaxKeys > maxUnaskedKeys {
			remedy = "Give -o or --every to keep more"
		}
		d.output.Messagef("WARNING: %s had too many keys, and this print lacks %d updates to further ones. %s", layout.Name, r.Refused, remedy)
	}
	d.output.Put(r, r.Size())
}

// isPrintedByWindows reports whether --every has taken over the printing of a map.
func (d *Dispatcher) isPrintedByWindows(layout *plan.Map) bool {
	return d.options.Every > 0 && layout.Windowed != nil
}
