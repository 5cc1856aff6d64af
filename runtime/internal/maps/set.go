package maps

import (
	"cmp"
	"fmt"
	stdmaps "maps"
	"slices"

	"sonde/codegen/plan"
	"sonde/runtime/internal/values"
)

// A Set is the maps of one run. It is for one goroutine.
type Set struct {
	kernel  *Kernel
	decoder *values.Decoder
	maps    map[*plan.Map]*Map
}

// NewSet returns a set that has no maps yet.
func NewSet(kernel *Kernel, decoder *values.Decoder) *Set {
	return &Set{kernel, decoder, map[*plan.Map]*Map{}}
}

// Add makes a map known. It is opened when first used.
func (s *Set) Add(layout *plan.Map) *Map {
	s.maps[layout] = newMap(layout, s.kernel, s.decoder)
	return s.maps[layout]
}

// Drop forgets a map. It returns nil if that was not known.
func (s *Set) Drop(layout *plan.Map) *Map {
	defer delete(s.maps, layout)
	return s.maps[layout]
}

// Layouts returns the maps, by name.
func (s *Set) Layouts() []*plan.Map {
	return slices.SortedFunc(stdmaps.Keys(s.maps), func(a, b *plan.Map) int { return cmp.Compare(a.Name, b.Name) })
}

// With calls use with a map, unless that has been dropped.
func (s *Set) With(layout *plan.Map, use func(*Map) error) error {
	m := s.maps[layout]
	if m == nil {
		return nil
	}
	err := m.open()
	if err == nil {
		err = use(m)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", layout.Name, err)
	}
	return nil
}
