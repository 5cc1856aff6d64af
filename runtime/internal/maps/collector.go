package maps

// An event whose stack was walked in user space has a provisional identity, which no other
// event shares. Left alone, those would fill maps and the stack service's memory. So now
// and then the service names the identities that it would like to forget, and a collection
//
//  1. waits for running programs, after which only maps and events hold those identities;
//  2. keeps the ones in maps that programs read, since those may come into use again;
//  3. lets its caller handle the events that have been sent;
//  4. moves the rows with the other provisional ones out of the maps that only accumulate;
//  5. keeps what those maps still hold, and lets the service forget the rest.

import (
	"errors"
	stdmaps "maps"
	"slices"
	"time"

	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
)

const (
	// restFactor is how many times its own length a collection delays the next, unless that is urgent.
	restFactor = 200
	// A collection is urgent once new identities could have filled this fraction of a map.
	urgentFraction = 8
)

// A StackCollector is the garbage collector of the stacks that no map or event holds any more.
type StackCollector struct {
	Maps *Set
	// EachHeld visits the identities in events that have been handled, and are yet to be printed.
	EachHeld func(visit func(identity uint64))

	notBefore time.Time
	// kept is the number of provisional identities that the last collection left.
	kept int
}

func isFinal(identity uint64) bool { return !stacks.IsProvisional(identity) }

// Begin starts a collection if one is worthwhile. Unless finish is nil, it is to be called once the
// events that have been sent by now are handled.
func (c *StackCollector) Begin() (finish func() error, err error) {
	service := c.Maps.decoder.Stacks
	candidates := service.Candidates()
	// The service names final identities rarely, and only once.
	hasFinal := slices.ContainsFunc(candidates, isFinal)
	urgent := hasFinal || len(candidates)-c.kept > c.Maps.decoder.Config.MaxMapKeys/urgentFraction
	began := time.Now()
	if len(candidates) == 0 || !urgent && began.Before(c.notBefore) {
		return nil, nil
	}
	garbage := make(map[uint64]bool, len(candidates))
	for _, identity := range candidates {
		garbage[identity] = true
	}
	keep := func(m *Map) error { return m.eachIdentity(func(identity uint64) { delete(garbage, identity) }) }
	err = c.Maps.kernel.Wait()
	// A program may be carrying an identity from one row to another just as a look passes both.
	for look := 0; look < 2 && err == nil && len(garbage) > 0; look++ {
		err = c.eachIdentityMap(false, func(m *Map) error { return errors.Join(keep(m), m.kernel.Wait()) })
	}
	if err != nil {
		return nil, err
	}
	return func() error {
		c.EachHeld(func(identity uint64) { delete(garbage, identity) })
		if len(garbage) > 0 {
			err := c.eachIdentityMap(true, func(m *Map) error {
				err := m.takeRows(func(identity uint64) bool { return garbage[identity] && !isFinal(identity) })
				if err != nil || !hasFinal {
					return err
				}
				return keep(m)
			})
			if err != nil {
				return err
			}
		}
		service.Forget(slices.Collect(stdmaps.Keys(garbage)))
		c.kept = len(slices.DeleteFunc(candidates, func(identity uint64) bool { return garbage[identity] || isFinal(identity) }))
		c.notBefore = began.Add(restFactor * time.Since(began))
		return nil
	}, nil
}

// eachIdentityMap calls use with the maps that hold identities, and only accumulate or do not.
func (c *StackCollector) eachIdentityMap(accumulated bool, use func(*Map) error) error {
	for layout, m := range c.Maps.maps {
		if layout.Accumulated == accumulated && len(m.symbolics)+len(values.Symbolics(layout.Value)) > 0 {
			if err := c.Maps.With(layout, use); err != nil {
				return err
			}
		}
	}
	return nil
}
