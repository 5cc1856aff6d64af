package sinks

import (
	"encoding/hex"
	"strconv"
	"unicode"
	"unicode/utf8"

	"sonde/runtime/internal/report"
)

// A jsonEncoder spells values as JSON, with bpftrace's spacing.
type jsonEncoder struct {
	renderer report.Renderer
	// text holds a value on its way into a string.
	text []byte
}

var jsonObject = report.Brackets{Open: "{", Comma: ", ", Close: "}"}

func (e *jsonEncoder) appendValue(dst []byte, v report.Value) []byte {
	switch v := v.(type) {
	case nil, report.Bool:
		return e.renderer.Append(dst, v, report.Style{})
	case report.Int:
		return appendJSONInteger(dst, uint64(v), true)
	case report.Uint:
		return appendJSONInteger(dst, uint64(v), false)
	case report.Float:
		if v.IsFinite() { // JSON has no others, so they are strings.
			return v.Append(dst)
		}
	case report.Pointer:
		return appendJSONInteger(dst, uint64(v), false)
	case report.Enum:
		return e.appendValue(dst, v.Number)
	case report.Buffer:
		return report.ArrayBrackets.Join(dst, len(v), func(dst []byte, i int) []byte { return strconv.AppendInt(dst, int64(int8(v[i])), 10) })
	case *report.Packed:
		return e.appendPacked(dst, *v)
	case report.Array:
		return e.appendArray(dst, v)
	case report.Tuple:
		return e.appendArray(dst, v)
	case report.Variant:
		if one, ok := v.Values.(report.Tuple); ok && len(one) == 1 {
			v.Values = one[0]
		}
		if v.Values != nil {
			return e.appendObject(dst, []report.Field{{Name: v.Name, Value: v.Values}})
		}
	case report.Record:
		return e.appendObject(dst, v)
	case report.Struct:
		return e.appendObject(dst, v)
	case report.Stats:
		return e.appendObject(dst, []report.Field{{Name: "count", Value: v.Count}, {Name: "average", Value: v.Average}, {Name: "total", Value: v.Total}})
	case report.Histogram:
		return append(appendJSONBuckets(append(dst, '['), v), ']')
	case report.Series:
		return appendJSONSeries(dst, v)
	}
	e.text = e.renderer.Append(e.text[:0], v, report.Style{})
	return appendJSONString(dst, e.text)
}

func (e *jsonEncoder) appendArray(dst []byte, members []report.Value) []byte {
	return report.ArrayBrackets.Join(dst, len(members), func(dst []byte, i int) []byte { return e.appendValue(dst, members[i]) })
}

func (e *jsonEncoder) appendObject(dst []byte, fields []report.Field) []byte {
	return jsonObject.Join(dst, len(fields), func(dst []byte, i int) []byte {
		return e.appendValue(append(appendJSONString(dst, []byte(fields[i].Name)), ": "...), fields[i].Value)
	})
}

func (e *jsonEncoder) appendPacked(dst []byte, p report.Packed) []byte {
	switch p.Kind {
	case report.PackedBool:
		return strconv.AppendBool(dst, p.Word() != 0)
	case report.PackedString:
		s := p.Text()
		e.text = append(append(e.text[:0], s.Text...), s.Trailer...)
		return appendJSONString(dst, e.text)
	case report.PackedArray, report.PackedTuple:
		return report.ArrayBrackets.Join(dst, p.Len, func(dst []byte, i int) []byte { return e.appendPacked(dst, p.Member(i)) })
	case report.PackedRecord, report.PackedStruct:
		return jsonObject.Join(dst, p.Len, func(dst []byte, i int) []byte {
			return e.appendPacked(append(appendJSONString(dst, []byte(p.Members[i].Name)), ": "...), p.Member(i))
		})
	}
	return appendJSONInteger(dst, p.Word(), p.Kind == report.PackedInt)
}

func appendJSONSeries(dst []byte, s report.Series) []byte {
	return report.ArrayBrackets.Join(dst, len(s.Buckets), func(dst []byte, i int) []byte {
		dst = s.StartOf(s.Buckets[i].Index).AppendFormat(append(dst, `{"interval_start":"`...), "2006-01-02 15:04:05.000000000")
		return append(appendJSONInteger(append(dst, `","value":`...), s.Buckets[i].Value, s.Signed), '}')
	})
}

func appendJSONBuckets(dst []byte, h report.Histogram) []byte {
	for bucket := range withGaps(h.Buckets) {
		if bucket.Index != h.Buckets[0].Index {
			dst = append(dst, ',')
		}
		dst = append(dst, '{')
		r := h.Scale.Range(bucket.Index)
		if !r.OpenBelow {
			dst = append(appendJSONInteger(append(dst, `"min": `...), uint64(r.First), true), ", "...)
		}
		if !r.OpenAbove {
			dst = append(appendJSONInteger(append(dst, `"max": `...), uint64(r.Last), true), ", "...)
		}
		dst = append(appendJSONInteger(append(dst, `"count": `...), bucket.Value, false), '}')
	}
	return dst
}

// appendJSONInteger adds a number, in quotes if a reader that uses doubles would change it.
func appendJSONInteger(dst []byte, word uint64, signed bool) []byte {
	magnitude := word
	if signed && int64(word) < 0 {
		magnitude = -word
	}
	if lowest := magnitude & -magnitude; magnitude>>53 < lowest || magnitude == 0 {
		return report.AppendInteger(dst, word, signed)
	}
	return append(report.AppendInteger(append(dst, '"'), word, signed), '"')
}

// appendJSONString adds any bytes as a JSON string. A byte that is not part of valid UTF-8
// becomes the character with its number. encoding/json would lose such a byte, allocate for
// each event, and spell some escapes differently from bpftrace.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for len(text) > 0 {
		character, size := report.DecodeRune(text)
		switch {
		case character == '"' || character == '\\':
			dst = append(dst, '\\', byte(character))
		case character == '\n':
			dst = append(dst, `\n`...)
		case character == '\r':
			dst = append(dst, `\r`...)
		case character == '\t':
			dst = append(dst, `\t`...)
		case unicode.IsControl(character) || size == 1 && character >= utf8.RuneSelf:
			dst = hex.AppendEncode(append(dst, `\u00`...), []byte{byte(character)})
		case size == 1:
			dst = append(dst, text[0])
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return append(dst, '"')
}

// asReadFromJSON returns what a reader gets back from appendJSONString. That may be text itself.
func asReadFromJSON(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	var read []byte
	for len(text) > 0 {
		character, size := report.DecodeRune(text)
		read, text = utf8.AppendRune(read, character), text[size:]
	}
	return read
}
