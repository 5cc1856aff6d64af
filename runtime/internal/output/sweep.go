package output

// An event whose stack was walked in user space has a provisional identity, which no other
// event shares. Left alone, those would fill maps and the stack service's memory. So about
// once a second the service names the identities that it would like to forget, and the printer
//
//  1. waits for running programs, after which only maps and events hold those identities;
//  2. keeps the ones in maps that programs read, since those may come into use again;
//  3. handles the events that have been sent;
//  4. moves the rows with the other provisional ones out of the maps that only accumulate;
//  5. keeps what those maps still hold, and lets the service forget the rest.

import (
	"errors"
	"slices"

	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/stacks"
)

// sweepRest is how many times its own length a sweep delays the next, which bounds their cost.
const sweepRest = 50

func (p *Printer) sweep(drain func()) error {
	candidates := p.options.Stacks.Candidates()
	if len(candidates) == 0 {
		return nil
	}
	unheld := make(map[uint64]bool, len(candidates))
	for _, identity := range candidates {
		unheld[identity] = true
	}
	keep := func(m *maps.Map) error {
		return m.EachIdentity(func(identity uint64) { delete(unheld, identity) })
	}
	if err := p.kernel.Wait(); err != nil {
		return err
	}
	// A program may be carrying an identity from one row to another just as a look passes both.
	for range 2 {
		err := p.eachIdentityMap(false, func(m *maps.Map) error { return errors.Join(keep(m), p.kernel.Wait()) })
		if err != nil || len(unheld) == 0 {
			return err
		}
	}
	drain()
	collecting := slices.ContainsFunc(candidates, func(identity uint64) bool { return !stacks.IsProvisional(identity) })
	err := p.eachIdentityMap(true, func(m *maps.Map) error {
		err := m.TakeRows(func(identity uint64) bool { return stacks.IsProvisional(identity) && unheld[identity] })
		if err != nil || !collecting {
			return err
		}
		return keep(m)
	})
	if err == nil {
		p.options.Stacks.Forget(slices.DeleteFunc(candidates, func(identity uint64) bool { return !unheld[identity] }))
	}
	return err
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
