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
var ErrNoProfile = errors.New("the script has no stack map")

type profiles struct {
	all []*profile
	// open counts the windows that Profile is waiting for.
	open uint64
	// rotated is when the older of each profile's windows was last emptied.
	rotated time.Time
}

type profile struct {
	layout *plan.Map
	// recent are two windows that are emptied in turn, the older first. A map may have none.
	recent []*maps.Window
	// unsent may be nil too.
	unsent *maps.Window
	// refused adds up that of all the profiles that have been taken.
	refused uint64
}

func (s *Source) open(p *profile) *maps.Window {
	return s.options.Maps.Open(p.layout, p.layout.Windowed.MaxKeys)
}

func (p *profile) take(window *maps.Window) *report.Map {
	r := window.Take(maps.View{})
	p.refused += r.Refused
	return r
}

func (s *Source) addProfile(layout *plan.Map) {
	p := &profile{layout: layout}
	if layout.Windowed != nil && s.options.KeepsRecent {
		p.recent = []*maps.Window{s.open(p), s.open(p)}
	}
	if layout.Windowed != nil && s.options.KeepsNew {
		p.unsent = s.open(p)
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
func (s *Source) Recent() ([]*report.Map, error) {
	return s.readProfiles(func(p *profile) *report.Map { return p.recent[0].Read(maps.View{}) })
}

// NewSamples is Recent for the time since its last call. It is for one reader.
func (s *Source) NewSamples() ([]*report.Map, error) {
	return s.readProfiles(func(p *profile) *report.Map { return p.take(p.unsent) })
}

func (s *Source) readProfiles(fromWindow func(*profile) *report.Map) ([]*report.Map, error) {
	if s.profiles.all == nil {
		return nil, nil
	}
	return ask(s, func() (reports []*report.Map, err error) {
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
	})
}

// Profile returns what a stack map gathers from now on, once that time or the run is over. Its name has the @, and is empty
// for the first in the script. A map of assigned values gives all its rows at once, as a profile of the heap would.
func (s *Source) Profile(ctx context.Context, name string, length time.Duration) (*report.Map, error) {
	p := s.profiles.find(name)
	if p == nil {
		return nil, fmt.Errorf("%w %s", ErrNoProfile, report.Printable(name))
	}
	if p.layout.Windowed == nil {
		return ask(s, func() (*report.Map, error) { return s.current(p.layout, maps.View{}) })
	}
	window, err := ask(s, func() (*maps.Window, error) {
		select {
		case <-s.ending: // Close would wait for it.
			return nil, ErrEnded
		default:
			s.profiles.open++
			return s.open(p), nil
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
	case <-s.ending:
	}
	return ask(s, func() (*report.Map, error) {
		defer window.Close()
		if s.profiles.open--; ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return p.take(window), nil
	})
}

// find is for any goroutine, since the list does not change.
func (all *profiles) find(name string) (found *profile) {
	for _, p := range all.all {
		if p.layout.Name == name || name == "" && (found == nil || p.layout.Span.Start < found.layout.Span.Start) {
			found = p
		}
	}
	return found
}
