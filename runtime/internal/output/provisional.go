package output

import (
	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
)

// Provisional returns the number of provisional identities in a map.
func (p *Printer) Provisional(layout *plan.Map) (count int, err error) {
	err = p.withMap(layout, func(m *maps.Map) error {
		return m.EachIdentity(func(identity uint64) {
			if !isFinal(identity) {
				count++
			}
		})
	})
	return count, err
}
