package values

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

// boxed is Decode with nothing packed.
func boxed(d *Decoder, v Value) report.Value {
	members, fields := make([]report.Value, v.Len()), make([]report.Field, v.Len())
	for i := range members {
		members[i] = boxed(d, v.Member(i))
	}
	for i, field := range v.Type.Fields() {
		fields[i] = report.Field{Name: field.Name, Value: members[i]}
	}
	switch v.Type.Kind {
	case types.Array:
		return report.Array(members)
	case types.Tuple:
		return report.Tuple(members)
	case types.Record, types.Struct:
		return report.Struct(fields)
	}
	return d.Decode(v)
}

// written returns what a terminal gets, as text and as JSON, of a map whose keys are also its values.
func written(keys ...report.Value) string {
	m := &report.Map{Schema: &report.Schema{Name: "@", Kind: report.ValueMap}}
	for _, key := range keys {
		m.Rows = append(m.Rows, report.Row{Key: key, Value: key})
	}
	var out bytes.Buffer
	results := bufio.NewWriter(&out)
	for _, name := range []string{"text", "json"} {
		format, _ := sinks.Named(name)
		format.Open(sinks.Streams{Results: results, Terminal: true}).Write(m)
	}
	results.Flush()
	return out.String()
}

func TestPackedValuesReadAsDecodedOnes(t *testing.T) {
	pair := types.TupleOf(types.StringOf(8), types.StringOf(8))
	numbers := types.TupleOf(types.Int8, types.Uint8, types.Int16, types.Uint16, types.Int32, types.Uint32, types.Int64, types.Uint64)
	// The first two are spelled alike, unless they are quoted.
	rows := []string{"a, b\x00\x00\x00\x00c\x00", "a\x00\x00\x00\x00\x00\x00\x00b, c\x00", "\033[31m\x00\x00\x00\033[32m\x00", "\x00", "full up!"}
	for _, c := range []struct {
		typ    *types.Type
		packed bool
	}{
		{pair, true},
		{numbers, true},
		{types.TupleOf(types.StringOf(4), types.BoolType, types.PointerTo(types.VoidType, types.User), pair), true},
		{types.ArrayOf(types.ArrayOf(types.Int16, 3), 2), true},
		{types.RecordOf(types.Field{Name: "a", Type: numbers}, types.Field{Name: "none", Type: types.ArrayOf(types.Int8, 0)}), true},
		{structOf(16, types.Field{Type: types.Int64, Offset: 8}, types.Field{Name: "b", Type: types.ArrayOf(types.Uint8, 16)}), true},
		{structOf(4, types.Field{Name: "bits", Type: types.Int32, Bits: 3}), false},
		{structOf(4, types.Field{Name: "outside", Type: types.Int32, Offset: 1}), false},
		{types.TupleOf(colours, types.ArrayOf(types.Int8, 3)), false},
	} {
		d := newDecoder()
		var got, want []report.Value
		for _, row := range rows {
			row += strings.Repeat("\xfe", c.typ.Size)
			got, want = append(got, d.DecodeKept(c.typ, row)), append(want, boxed(d, Of(c.typ, []byte(row))))
		}
		if _, packed := got[0].(*report.Packed); packed != c.packed {
			t.Errorf("%v: got a %T", c.typ, got[0])
		}
		if written(got...) != written(want...) {
			t.Errorf("%v: got %q, want %q", c.typ, written(got...), written(want...))
		}
	}
}

func TestLaterLiteralsLeaveEarlierReportsAlone(t *testing.T) {
	d, typ := newDecoder(), types.TupleOf(types.StringOf(2))
	isLiteral := func(v report.Value) bool { return v.(*report.Packed).Member(0).Text().Literal }
	earlier := d.DecodeKept(typ, "\a\x00")
	d.AddTexts(nil, []string{"\a"})
	if later := d.DecodeKept(typ, "\a\x00"); isLiteral(earlier) || !isLiteral(later) {
		t.Errorf("literal before: %v, and after: %v", isLiteral(earlier), isLiteral(later))
	}
}

func TestSizeCountsWhatAValueHolds(t *testing.T) {
	const n = 400
	size := func(element *types.Type) int {
		return report.SizeOf(newDecoder().Decode(Of(types.ArrayOf(element, n), make([]byte, 4*n))))
	}
	if packed, decoded := size(types.Int32), size(colours); packed < 4*n || packed > 5*n || decoded < 16*n {
		t.Errorf("%d bytes packed, and %d decoded", packed, decoded)
	}
}
