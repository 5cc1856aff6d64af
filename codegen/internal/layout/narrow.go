package layout

import (
	"slices"

	"sonde/lang/types"
)

// maxSmallKey is the 512 bytes to which Linux 5.10 limits a key, less a plan.Tag.
const maxSmallKey = 512 - WordSize

// narrowKey returns the type with its longest strings cut so that it fits maxSmallKey, or nil.
// A string that does not fit is left without its NUL, and so is printed as cut.
func narrowKey(t *types.Type) *types.Type {
	for limit := maxSmallKey; limit > 0; limit -= WordSize {
		if narrowed := narrow(t, limit); narrowed.Size <= maxSmallKey {
			return narrowed
		}
	}
	return nil
}

func narrow(t *types.Type, limit int) *types.Type {
	switch t.Kind {
	case types.String:
		return types.StringOf(min(t.Size, limit))
	case types.Tuple:
		var elements []*types.Type
		for _, field := range t.Fields() {
			elements = append(elements, narrow(field.Type, limit))
		}
		return types.TupleOf(elements...)
	case types.Record:
		fields := slices.Clone(t.Fields())
		for i := range fields {
			fields[i].Type = narrow(fields[i].Type, limit)
		}
		return types.RecordOf(fields...)
	}
	return t
}
