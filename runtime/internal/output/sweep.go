package output

// An event whose stack was walked in user space has a provisional identity, which no other
// event shares. Left alone, those would fill maps and the stack service's memory. So now
// and then the service names the identities that it would like to forget, and the printer
//
//  1. waits for running programs, after which only maps and events hold those identities;
//  2. keeps the ones in maps that programs read, since those may come into use again;
//  3. handles the events that have been sent;
//  4. moves the rows with the other provisional ones out of the maps that only accumulate;
//  5. keeps what those maps still hold, and lets the service forget the rest.

import (
	"errors"
	stdmaps "maps"
	"slices"
	"time"

	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/stacks"
)

const (
	sweepInterval = 100 * time.Millisecond
	// sweepRest is how many times its own length a sweep delays the next, unless that is urgent.
	sweepRest = 200
	// A sweep is urgent once new identities could have filled this fraction of a map.
	urgentFraction = 8
)

type sweeper struct {
	pace
	rested time.Time
	// kept is the number of provisional identities that the last sweep left.
	kept int
}

func isFinal(identity uint64) bool { return !stacks.IsProvisional(identity) }

func (p *Printer) sweepIfWorthwhile(drain func()) error {
	candidates := p.options.Stacks.Candidates()
	// The service names final identities rarely, and only once.
	collecting := slices.ContainsFunc(candidates, isFinal)
	urgent := collecting || len(candidates)-p.sweeper.kept > p.options.Settings.MaxMapKeys/urgentFraction
	began := time.Now()
	if len(candidates) == 0 || !urgent && began.Before(p.sweeper.rested) {
		return nil
	}
	unheld, err := p.sweep(candidates, collecting, drain)
	if err != nil {
		return err
	}
	p.options.Stacks.Forget(slices.Collect(stdmaps.Keys(unheld)))
	p.sweeper.kept = len(slices.DeleteFunc(candidates, func(identity uint64) bool { return unheld[identity] || isFinal(identity) }))
	p.sweeper.rested = began.Add(sweepRest * time.Since(began))
	return nil
}

// sweep returns the candidates that nothing holds any more.
func (p *Printer) sweep(candidates []uint64, collecting bool, drain func()) (map[uint64]bool, error) {
	unheld := make(map[uint64]bool, len(candidates))
	for _, identity := range candidates {
		unheld[identity] = true
	}
	keep := func(m *maps.Map) error {
		return m.EachIdentity(func(identity uint64) { delete(unheld, identity) })
	}
	if err := p.kernel.Wait(); err != nil {
		return nil, err
	}
	// A program may be carrying an identity from one row to another just as a look passes both.
	for range 2 {
		err := p.eachIdentityMap(false, func(m *maps.Map) error { return errors.Join(keep(m), p.kernel.Wait()) })
		if err != nil || len(unheld) == 0 {
			return nil, err
		}
	}
	drain()
	return unheld, p.eachIdentityMap(true, func(m *maps.Map) error {
		err := m.TakeRows(func(identity uint64) bool { return unheld[identity] && !isFinal(identity) })
		if err != nil || !collecting {
			return err
		}
		return keep(m)
	})
}

// eachIdentityMap calls use with the maps that hold identities, and only accumulate or do not.
func (p *Printer) eachIdentityMap(accumulated bool, use func(*maps.Map) error) error {
	for layout := range p.maps {
		if layout.Accumulated == accumulated && maps.HoldsIdentities(layout) {
			if err := p.withMap(layout, use); err != nil {
				return err
			}
		}
	}
	return nil
}
