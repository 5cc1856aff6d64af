package values

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"sonde/lang/printf"
	"sonde/runtime/internal/report"
)

// Float returns a value whose type is a float.
func (v Value) Float() report.Float {
	if v.Type.Size == 4 {
		return report.Float{Value: float64(math.Float32frombits(uint32(v.Word()))), Bits: 32}
	}
	return report.Float{Value: math.Float64frombits(v.Word()), Bits: 64}
}

// Rank returns a word that, cut to the scalar's size and read by its sign, is in the order of the values.
func (v Value) Rank() uint64 {
	word := v.Word()
	if !v.Type.Float {
		return word
	}
	sign := uint64(1) << (8*v.Type.Size - 1)
	if word&sign != 0 {
		return word ^ (sign<<1 - 1)
	}
	return word | sign
}

// floatConverter prints as C does, padding included.
func floatConverter(verb printf.Verb) func([]byte, Value) []byte {
	const usualPrecision = 6
	if verb.Precision < 0 {
		verb.Precision = usualPrecision
	}
	format := fmt.Sprintf("%%%s*.*%s", verb.Flags, verb.Conversion)
	return func(dst []byte, v Value) []byte {
		number := v.Float()
		if number.IsFinite() {
			return fmt.Appendf(dst, format, verb.Width, verb.Precision, number.Value)
		}
		name, width := number.Append(nil), verb.Width
		if sign := strings.IndexAny(verb.Flags, "+ "); sign >= 0 && name[0] != '-' {
			name = append([]byte{verb.Flags[max(sign, strings.IndexByte(verb.Flags, '+'))]}, name...)
		}
		if verb.Conversion == strings.ToUpper(verb.Conversion) {
			name = bytes.ToUpper(name)
		}
		if strings.Contains(verb.Flags, "-") {
			width = -width
		}
		return fmt.Appendf(dst, "%*s", width, name)
	}
}
