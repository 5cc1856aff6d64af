package values

import (
	"strconv"
	"unicode/utf8"

	"sonde/lang/types"
)

// AppendJSON adds a value as JSON, with bpftrace's spacing.
func (r *Renderer) AppendJSON(dst []byte, v Value) []byte {
	switch v.Type.Kind {
	case types.Invalid, types.Void, types.Bool:
		return r.AppendText(dst, v)
	case types.Int, types.Pointer:
		return AppendJSONInteger(dst, v.Word(), v.Type.Signed)
	case types.Buffer:
		dst = append(dst, '[')
		for i, b := range v.Contents() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = strconv.AppendInt(dst, int64(int8(b)), 10)
		}
		return append(dst, ']')
	case types.Array, types.Tuple:
		return append(r.appendJSONMembers(append(dst, '['), v), ']')
	case types.Struct, types.Record:
		return append(r.appendJSONMembers(append(dst, '{'), v), '}')
	}
	r.scratch = r.AppendText(r.scratch[:0], v)
	return AppendJSONString(dst, r.scratch)
}

func (r *Renderer) appendJSONMembers(dst []byte, v Value) []byte {
	named := v.Type.Kind == types.Struct || v.Type.Kind == types.Record
	for i := range v.Len() {
		if i > 0 && named {
			dst = append(dst, ", "...)
		} else if i > 0 {
			dst = append(dst, ',')
		}
		if named {
			dst = append(AppendJSONString(dst, []byte(v.Type.Fields()[i].Name)), ": "...)
		}
		dst = r.AppendJSON(dst, v.Member(i))
	}
	return dst
}

// AppendJSONInteger adds a number, in quotes if a reader that uses doubles would change it.
func AppendJSONInteger(dst []byte, word uint64, signed bool) []byte {
	magnitude := word
	if signed && int64(word) < 0 {
		magnitude = -word
	}
	if lowest := magnitude & -magnitude; magnitude>>53 < lowest || magnitude == 0 {
		return AppendInteger(dst, word, signed)
	}
	return append(AppendInteger(append(dst, '"'), word, signed), '"')
}

// AppendJSONString adds any bytes as a JSON string. A byte that is not part of valid UTF-8
// becomes the character with its number. encoding/json would lose such a byte, allocate for
// each event, and spell some escapes differently from bpftrace.
func AppendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for len(text) > 0 {
		character, size := decode(text)
		switch {
		case character == '"' || character == '\\':
			dst = append(dst, '\\', byte(character))
		case character == '\n':
			dst = append(dst, `\n`...)
		case character == '\r':
			dst = append(dst, `\r`...)
		case character == '\t':
			dst = append(dst, `\t`...)
		case isControl(character) || size == 1 && character >= utf8.RuneSelf:
			dst = appendHexBytes(dst, []byte{byte(character)}, `\u00`, "", lowerDigits)
		case size == 1:
			dst = append(dst, text[0])
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return append(dst, '"')
}

// AsReadFromJSON returns what a reader gets back from AppendJSONString. That may be text itself.
func AsReadFromJSON(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	var read []byte
	for len(text) > 0 {
		character, size := decode(text)
		read, text = utf8.AppendRune(read, character), text[size:]
	}
	return read
}
