package export

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/report"
)

// recentTime is how much Recent shows at least, once the run is that old. It shows up to twice as much.
const recentTime = 30 * time.Second

// ErrNoProfile is for a name that no stack map has.
var ErrNoProfile = errors.New("the script has no such map of stacks")

type profiles struct {
	all []*profile
	// open counts the windows that Profile is waiting for.
	open uint64
	// rotated is when the older of each profile's windows was last emptied.
	rotated time.Time
	// last serves all the requests of one cut for the recent profiles.
	last []*report.Map
}

type profile struct {
	layout *plan.Map
	// recent are two windows that are emptied in turn, the older first. A map may have none.
	recent []*maps.Window
	// unsent may be nil too.
	unsent *maps.Window
}

func (s *Source) addProfile(layout *plan.Map) {
	p := &profile{layout: layout}
	if layout.Windowed != nil && s.options.KeepsRecent {
		p.recent = []*maps.Window{s.options.Maps.Open(layout, layout.MaxKeys), s.options.Maps.Open(layout, layout.MaxKeys)}
	}
	if layout.Windowed != nil && s.options.KeepsNew {
		p.unsent = s.options.Maps.Open(layout, layout.MaxKeys)
	}
	s.profiles.all = append(s.profiles.all, p)
}

func (all *profiles) rotate(now time.Time) {
	if now.Sub(all.rotated) < recentTime {
		return
	}
	for _, p := range all.all {
		if p.recent != nil && !all.rotated.IsZero() {
			p.recent[0].Restart()
			slices.Reverse(p.recent)
		}
	}
	all.rotated = now
}

// Recent returns what each stack map has gathered in the last minute or so. For a map of assigned values, that is all its rows.
func (s *Source) Recent(ctx context.Context) ([]*report.Map, error) {
	return ask(ctx, s, func() ([]*report.Map, error) {
		if s.profiles.last != nil {
			return s.profiles.last, nil
		}
		reports, err := s.readProfiles(func(p *profile) *report.Map { return p.recent[0].Read(maps.View{}) })
		s.profiles.last = reports
		return reports, err
	})
}

// NewSamples is Recent for the time since its last call. It is for one reader.
func (s *Source) NewSamples(ctx context.Context) ([]*report.Map, error) {
	return ask(ctx, s, func() ([]*report.Map, error) {
		return s.readProfiles(func(p *profile) *report.Map { return p.unsent.Take(maps.View{}) })
	})
}

func (s *Source) readProfiles(fromWindow func(*profile) *report.Map) (reports []*report.Map, err error) {
	for _, p := range s.profiles.all {
		var r *report.Map
		if p.layout.Windowed != nil {
			r = fromWindow(p)
		} else if r, err = s.current(p.layout, maps.View{}); err != nil {
			return nil, err
		}
		reports = append(reports, r)
	}
	return reports, nil
}

// Profile returns what a stack map gathers from now on, once that time is over. Its name has the @, and is empty for the first
// in the script. A map of assigned values gives all its rows at once, as a profile of the heap would.
func (s *Source) Profile(ctx context.Context, name string, length time.Duration) (*report.Map, error) {
	layout := s.profiles.find(name)
	if layout == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoProfile, report.Printable(name))
	}
	if layout.Windowed == nil {
		return ask(ctx, s, func() (*report.Map, error) { return s.current(layout, maps.View{}) })
	}
	window, err := ask(ctx, s, func() (*maps.Window, error) {
		s.profiles.open++
		return s.options.Maps.Open(layout, layout.MaxKeys), nil
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
	case <-s.ended:
	}
	return ask(context.Background(), s, func() (*report.Map, error) {
		defer window.Close()
		if s.profiles.open--; ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return window.Take(maps.View{}), nil
	})
}

// find is for any goroutine, since the list does not change.
func (all *profiles) find(name string) (found *plan.Map) {
	for _, p := range all.all {
		if p.layout.Name == name || name == "" && (found == nil || p.layout.Span.Start < found.Span.Start) {
			found = p.layout
		}
	}
	return found
}
