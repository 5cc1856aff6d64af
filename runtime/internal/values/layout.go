package values

import (
	"sonde/lang/types"
	"sonde/runtime/internal/report"
)

// Layout returns how a report can keep values of a type packed. It is nil if they have a part that must be decoded.
func (d *Decoder) Layout(t *types.Type) *report.Layout {
	layout, known := d.layouts[t]
	if !known {
		if d.layouts == nil {
			d.layouts = map[*types.Type]*report.Layout{}
		}
		layout = d.newLayout(t)
		d.layouts[t] = layout
	}
	return layout
}

func (d *Decoder) newLayout(t *types.Type) *report.Layout {
	layout := &report.Layout{Size: t.Size}
	var members []types.Field
	switch t.Kind {
	case types.Bool:
		layout.Kind = report.PackedBool
	case types.Int:
		if t.Enum != nil || t.Float {
			return nil
		}
		if layout.Kind = report.PackedUint; t.Signed {
			layout.Kind = report.PackedInt
		}
	case types.Pointer:
		layout.Kind = report.PackedPointer
	case types.String:
		layout.Kind, layout.Literals = report.PackedString, d.literals
		if t.Size >= d.Config.MaxStrlen || t.Clipped {
			layout.Trailer = d.Config.StrTruncTrailer
		}
	case types.Array:
		if layout.Kind, layout.Len = report.PackedArray, t.Len; t.Len > 0 {
			members = []types.Field{{Type: t.Elem}}
		}
	case types.Tuple:
		members = t.Fields()
		layout.Kind, layout.Len = report.PackedTuple, len(members)
	case types.Record, types.Struct:
		if showsView(t) {
			return nil
		}
		members = t.Fields()
		if layout.Kind, layout.Len = report.PackedRecord, len(members); t.Kind == types.Struct {
			layout.Kind = report.PackedStruct
		}
	default:
		return nil
	}
	for _, field := range members {
		if field.Bits > 0 || field.Offset < 0 || field.Offset > t.Size-field.Type.Size || d.Layout(field.Type) == nil {
			return nil
		}
		layout.Members = append(layout.Members, report.Member{Name: field.Name, Offset: field.Offset, Layout: d.Layout(field.Type)})
	}
	return layout
}

// DecodeKept is Decode for bytes that the result may share, which keeps a value with members packed if it can.
func (d *Decoder) DecodeKept(t *types.Type, data string) report.Value {
	if layout := d.Layout(t); layout != nil && layout.Len > 0 {
		return &report.Packed{Layout: layout, Bytes: data}
	}
	d.kept = append(d.kept[:0], data...)
	return d.Decode(Of(t, d.kept))
}
