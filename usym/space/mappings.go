package space

import "iter"

// Mappings lists the executable mappings of a view of the present.
func (v View) Mappings() iter.Seq[Mapping] {
	return func(yield func(Mapping) bool) {
		for i := 0; v.space != nil && i < len(v.space.current); i++ {
			if m, ok := v.Mapping(v.space.current[i].Start); ok && !yield(m) {
				return
			}
		}
	}
}
