package report

// Values have one spelling as text, bpftrace's. It is printf's too, and that of keys and labels in every format.

import (
	"math"
	"strconv"
)

// A Style is a variant of that spelling. The zero Style is that of print.
type Style struct {
	// Terminal makes traced text harmless to one.
	Terminal bool
	// Compact leaves out the spaces that are not part of a value.
	Compact bool
	// Quoted puts strings and buffers in quotes, with escapes, and makes a user a number. It is
	// for keys that would otherwise be spelled alike.
	Quoted bool
}

// A Renderer spells values, and remembers the text of stacks. Its zero value is ready. It is for one goroutine.
type Renderer struct {
	stacks     map[styledStack][]byte
	stackBytes int
}

// Append adds the text of a value that is not a map's Stats, Histogram or Series.
func (r *Renderer) Append(dst []byte, v Value, style Style) []byte {
	switch v := v.(type) {
	case Bool:
		return strconv.AppendBool(dst, bool(v))
	case Int:
		return AppendInteger(dst, uint64(v), true)
	case Uint:
		return AppendInteger(dst, uint64(v), false)
	case Float:
		return v.Append(dst)
	case Pointer:
		return AppendAddress(dst, uint64(v))
	case Enum:
		return append(dst, v.Name...)
	case String:
		return style.appendString(dst, v)
	case Buffer:
		if style.Quoted {
			return strconv.AppendQuote(dst, string(v))
		}
		return AppendBuffer(dst, v)
	case Symbol:
		return style.appendName(dst, string(v))
	case CgroupPath:
		return appendTraced(dst, string(v), "\n\t", style.Terminal)
	case User:
		if style.Quoted {
			return AppendInteger(dst, v.ID, false)
		}
		return append(dst, v.Name...)
	case Formatted:
		return append(dst, v...)
	case *Stack:
		return r.appendStack(dst, v, style)
	case *Packed:
		return style.appendPacked(dst, *v)
	case Array:
		return r.appendMembers(dst, v, ArrayBrackets, style)
	case Tuple:
		return r.appendMembers(dst, v, style.TupleBrackets(), style)
	case Variant:
		dst = style.appendName(dst, v.Name)
		if _, isNamed := v.Values.(Struct); isNamed && !style.Compact {
			dst = append(dst, ' ')
		} else if v.Values == nil {
			return dst
		}
		return r.Append(dst, v.Values, style)
	case Record:
		return r.appendFields(dst, v, style)
	case Struct:
		return r.appendFields(dst, v, style)
	}
	return append(dst, "null"...)
}

// AppendKey adds a map's key, which has no brackets around its parts.
func (r *Renderer) AppendKey(dst []byte, key Value, style Style) []byte {
	bare := Brackets{Comma: style.TupleBrackets().Comma}
	switch key := key.(type) {
	case Tuple:
		return r.appendMembers(dst, key, bare, style)
	case *Packed:
		if key.Kind == PackedTuple {
			return style.appendPackedMembers(dst, *key, bare)
		}
	}
	return r.Append(dst, key, style)
}

func (r *Renderer) appendMembers(dst []byte, members []Value, brackets Brackets, style Style) []byte {
	return brackets.Join(dst, len(members), func(dst []byte, i int) []byte { return r.Append(dst, members[i], style) })
}

func (r *Renderer) appendFields(dst []byte, fields []Field, style Style) []byte {
	return style.FieldBrackets().Join(dst, len(fields), func(dst []byte, i int) []byte {
		return r.Append(style.AppendFieldName(dst, fields[i].Name), fields[i].Value, style)
	})
}

func (s Style) appendString(dst []byte, v String) []byte {
	if s.Quoted {
		return append(strconv.AppendQuote(dst, v.Text), v.Trailer...)
	}
	return append(appendTraced(dst, v.Text, "\n\t", s.Terminal && !v.Literal), v.Trailer...)
}

func (s Style) appendPacked(dst []byte, p Packed) []byte {
	switch p.Kind {
	case PackedBool:
		return strconv.AppendBool(dst, p.Word() != 0)
	case PackedPointer:
		return AppendAddress(dst, p.Word())
	case PackedString:
		return s.appendString(dst, p.Text())
	case PackedArray:
		return s.appendPackedMembers(dst, p, ArrayBrackets)
	case PackedTuple:
		return s.appendPackedMembers(dst, p, s.TupleBrackets())
	case PackedRecord, PackedStruct:
		return s.appendPackedMembers(dst, p, s.FieldBrackets())
	}
	return AppendInteger(dst, p.Word(), p.Kind == PackedInt)
}

func (s Style) appendPackedMembers(dst []byte, p Packed, brackets Brackets) []byte {
	return brackets.Join(dst, p.Len, func(dst []byte, i int) []byte {
		if p.Kind == PackedRecord || p.Kind == PackedStruct {
			dst = s.AppendFieldName(dst, p.Members[i].Name)
		}
		return s.appendPacked(dst, p.Member(i))
	})
}

// Brackets are the punctuation of a value that has members.
type Brackets struct{ Open, Comma, Close string }

// Join adds n members, and the punctuation around and between them.
func (b Brackets) Join(dst []byte, n int, appendMember func(dst []byte, i int) []byte) []byte {
	dst = append(dst, b.Open...)
	for i := range n {
		if i > 0 {
			dst = append(dst, b.Comma...)
		}
		dst = appendMember(dst, i)
	}
	return append(dst, b.Close...)
}

// ArrayBrackets are the same in every style.
var ArrayBrackets = Brackets{"[", ",", "]"}

// TupleBrackets returns those of a Tuple.
func (s Style) TupleBrackets() Brackets {
	if s.Compact {
		return Brackets{"(", ",", ")"}
	}
	return Brackets{"(", ", ", ")"}
}

// FieldBrackets returns those of a Record or a Struct.
func (s Style) FieldBrackets() Brackets {
	if s.Compact {
		return Brackets{"{", ",", "}"}
	}
	return Brackets{"{ ", ", ", " }"}
}

// AppendFieldName adds what comes before the value of a member that has a name.
func (s Style) AppendFieldName(dst []byte, name string) []byte {
	switch {
	case name == "":
		return dst
	case s.Compact:
		return append(append(append(dst, '.'), name...), '=')
	}
	return append(append(append(dst, '.'), name...), " = "...)
}

// AppendInteger adds a 64-bit number in decimal.
func AppendInteger(dst []byte, word uint64, signed bool) []byte {
	if signed {
		return strconv.AppendInt(dst, int64(word), 10)
	}
	return strconv.AppendUint(dst, word, 10)
}

// IsFinite is false for an infinity and for a NaN.
func (f Float) IsFinite() bool { return !math.IsInf(f.Value, 0) && !math.IsNaN(f.Value) }

// Append adds the fewest digits that tell the number from its neighbours, with an exponent if it is very small or very large.
func (f Float) Append(dst []byte) []byte {
	const least, greatest = 1e-6, 1e21
	switch size := math.Abs(f.Value); {
	case math.IsNaN(f.Value):
		return append(dst, "nan"...)
	case math.IsInf(f.Value, 1):
		return append(dst, "inf"...)
	case math.IsInf(f.Value, -1):
		return append(dst, "-inf"...)
	case size != 0 && (size < least || size >= greatest):
		return strconv.AppendFloat(dst, f.Value, 'e', -1, f.Bits)
	}
	return strconv.AppendFloat(dst, f.Value, 'f', -1, f.Bits)
}

// AppendAddress adds a number in hexadecimal, after 0x.
func AppendAddress(dst []byte, address uint64) []byte {
	return strconv.AppendUint(append(dst, "0x"...), address, 16)
}

// appendName adds a name from a traced file.
func (s Style) appendName(dst []byte, name string) []byte {
	return appendTraced(dst, name, "", s.Terminal)
}

func appendTraced(dst []byte, text, kept string, escape bool) []byte {
	if escape {
		return AppendEscaped(dst, []byte(text), kept)
	}
	return append(dst, text...)
}
