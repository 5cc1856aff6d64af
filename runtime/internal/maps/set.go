package maps

import (
	"cmp"
	"fmt"
	stdmaps "maps"
	"slices"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/values"
)

// A Set is the maps of one run. It is for one goroutine.
type Set struct {
	kernel  *Kernel
	decoder *values.Decoder
	// maps has the script's, and their twins.
	maps  map[*plan.Map]*Map
	twins map[*plan.Map]bool
	// lastCut is where the windows end.
	lastCut time.Time
}

// NewSet returns a set that has no maps yet.
func NewSet(kernel *Kernel, decoder *values.Decoder) *Set {
	return &Set{kernel: kernel, decoder: decoder, maps: map[*plan.Map]*Map{}, twins: map[*plan.Map]bool{}, lastCut: time.Now()}
}

// Add makes a map known. It is opened when first used.
func (s *Set) Add(layout *plan.Map) *Map {
	s.maps[layout] = newMap(layout, s.kernel, s.decoder)
	if twin := layout.Windowed; twin != nil && twin != layout {
		s.maps[twin], s.twins[twin] = newMap(twin, s.kernel, s.decoder), true
		s.maps[twin].Schema = s.maps[layout].Schema
	}
	return s.maps[layout]
}

// Drop forgets a map. It returns nil if that was not known.
func (s *Set) Drop(layout *plan.Map) *Map {
	defer delete(s.maps, layout)
	return s.maps[layout]
}

// Layouts returns the maps, by name.
func (s *Set) Layouts() []*plan.Map {
	layouts := slices.SortedFunc(stdmaps.Keys(s.maps), func(a, b *plan.Map) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(layouts, func(layout *plan.Map) bool { return s.twins[layout] })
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
