package output

import (
	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
)

// Finalise replaces the provisional identities in some maps, once programs have stopped making them.
// It returns a map that still has some, or nil.
func (p *Printer) Finalise(layouts []*plan.Map) (unsettled *plan.Map, err error) {
	// Values come first, since programs make keys of them. One may be on its way to another row as a round passes.
	const rounds = 8
	for range rounds {
		unsettled = nil
		for _, inValues := range []bool{true, false} {
			if err := p.kernel.Wait(); err != nil {
				return nil, err
			}
			for _, layout := range layouts {
				var found, left int
				err := p.withMap(layout, func(m *maps.Map) (err error) {
					found, left, err = m.Finalise(inValues)
					return err
				})
				if err != nil || left > 0 {
					return layout, err
				} else if found > 0 {
					unsettled = layout
				}
			}
		}
		if unsettled == nil {
			break
		}
	}
	return unsettled, nil
}
