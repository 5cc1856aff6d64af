package values

import (
	"sonde/lang/types"
	"sonde/runtime/internal/report"
)

// showsView reports whether a struct holds all of what it stands for. Others are only their fields by the time that they get here.
func showsView(t *types.Type) bool { return t.View().Is(types.List, types.Choice, types.Kept) }

func (d *Decoder) decodeView(v Value) report.Value {
	view := v.Type.View()
	switch view.Kind {
	case types.List:
		length, elements := v.at(view.Length).Word(), v.at(view.Contents)
		list := make(report.Array, min(length, uint64(elements.Len())))
		for i := range list {
			list[i] = d.Decode(elements.Member(i))
		}
		if length > uint64(len(list)) {
			list = append(list, report.Formatted(".."))
		}
		return list
	case types.Choice:
		return d.decodeVariant(v, view)
	}
	return d.Decode(v.at(view.Contents))
}

func (d *Decoder) decodeVariant(v Value, view *types.View) report.Value {
	index := view.DefaultVariant()
	if view.Tag.Type != nil {
		index = view.Variant(v.at(view.Tag).Word())
	}
	if index == len(view.Variants) {
		return report.Variant{Name: "?"}
	}
	variant := view.Variants[index]
	decoded := report.Variant{Name: variant.Name}
	switch {
	case variant.Payload.Type == nil:
	case variant.Name == "":
		return d.Decode(v.at(variant.Payload))
	case variant.Form == types.OneValue:
		decoded.Values = report.Tuple{d.Decode(v.at(variant.Payload))}
	case variant.Form == types.NumberedValues:
		decoded.Values = report.Tuple(d.members(v.at(variant.Payload)))
	default:
		decoded.Values = report.Struct(d.fields(v.at(variant.Payload)))
	}
	return decoded
}
