package values

import (
	"bytes"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"sonde/lang/types"
)

// A style is the punctuation of compound values.
type style struct {
	comma, equals, openBrace, closeBrace string
	indentFrames                         bool
	// quoted is for keys that would otherwise be spelled alike.
	quoted bool
}

var (
	spaced = style{comma: ", ", equals: " = ", openBrace: "{ ", closeBrace: " }", indentFrames: true}
	// compact is for the keys of JSON maps.
	compact = style{comma: ",", equals: "=", openBrace: "{", closeBrace: "}"}
)

// AppendText adds a value as print shows it.
func (r *Renderer) AppendText(dst []byte, v Value) []byte { return r.appendText(dst, v, &spaced) }

// AppendKey adds a map's key, without the brackets around it. If quoted is set, its strings
// and buffers are in quotes and have escapes, and a user is a number.
func (r *Renderer) AppendKey(dst []byte, key Value, quoted bool) []byte {
	return r.appendKey(dst, key, spaced, quoted)
}

// AppendCompactKey is AppendKey without the spaces that are not part of a value.
func (r *Renderer) AppendCompactKey(dst []byte, key Value, quoted bool) []byte {
	return r.appendKey(dst, key, compact, quoted)
}

func (r *Renderer) appendKey(dst []byte, key Value, s style, quoted bool) []byte {
	if s.quoted = quoted; key.Type.Kind == types.Tuple {
		return r.appendMembers(dst, key, s.comma, &s)
	}
	return r.appendText(dst, key, &s)
}

// MayMislead reports whether a key has a part that could be taken for punctuation, for an escape
// or for another's. Of two keys that AppendKey spells alike unless it quotes them, one has.
func MayMislead(v Value) bool {
	switch v.Type.Kind {
	case types.String, types.Buffer:
		return bytes.ContainsAny(v.Contents(), `,\`)
	case types.Username:
		return true
	}
	for i := range v.Len() {
		if MayMislead(v.Member(i)) {
			return true
		}
	}
	return false
}

func (r *Renderer) appendText(dst []byte, v Value, s *style) []byte {
	switch v.Type.Kind {
	case types.Bool:
		return strconv.AppendBool(dst, v.Word() != 0)
	case types.Int:
		return appendEnumOrInteger(dst, v)
	case types.Pointer:
		return appendAddress(dst, v.Word())
	case types.String:
		return r.appendString(dst, v, s.quoted)
	case types.Buffer:
		if s.quoted {
			return strconv.AppendQuote(dst, string(v.Contents()))
		}
		return appendBuffer(dst, v.Contents(), "r")
	case types.Array:
		return append(r.appendMembers(append(dst, '['), v, ",", s), ']')
	case types.Tuple:
		return append(r.appendMembers(append(dst, '('), v, s.comma, s), ')')
	case types.Struct, types.Record:
		return append(r.appendMembers(append(dst, s.openBrace...), v, s.comma, s), s.closeBrace...)
	case types.UStack, types.KStack, types.USym:
		return append(dst, r.identityText(v, s.indentFrames)...)
	case types.KSym:
		return r.appendKernelSymbol(dst, v.Word())
	case types.Inet:
		return appendInet(dst, v.Member(0).Word(), v.Member(1).bytes)
	case types.MAC:
		return appendHexBytes(dst, v.bytes, "", ":", upperDigits)
	case types.Timestamp:
		return r.appendTimestamp(dst, v)
	case types.CgroupPath:
		return r.AppendTraced(dst, []byte(r.cgroupPath(v.Member(0).Word(), r.text(v.Member(1).Word()))))
	case types.Username:
		if s.quoted {
			return AppendInteger(dst, v.Word(), false)
		}
		return append(dst, r.username(v.Word())...)
	}
	return append(dst, "null"...)
}

func (r *Renderer) appendMembers(dst []byte, v Value, comma string, s *style) []byte {
	fields := v.Type.Fields()
	for i := range v.Len() {
		if i > 0 {
			dst = append(dst, comma...)
		}
		if fields != nil && fields[i].Name != "" {
			dst = append(append(append(dst, '.'), fields[i].Name...), s.equals...)
		}
		dst = r.appendText(dst, v.Member(i), s)
	}
	return dst
}

func (r *Renderer) appendString(dst []byte, v Value, quoted bool) []byte {
	text := v.Contents()
	if quoted {
		dst = strconv.AppendQuote(dst, string(text))
	} else {
		dst = r.AppendTraced(dst, text)
	}
	// Only a string that was cut short fills all of its longest size.
	if len(text) == v.Type.Size && len(text) >= r.Config.MaxStrlen {
		dst = append(dst, r.Config.StrTruncTrailer...)
	}
	return dst
}

func appendEnumOrInteger(dst []byte, v Value) []byte {
	word := v.Word()
	if enum := v.Type.Enum; enum != nil {
		bits := 8 * v.Type.Size
		for _, e := range enum.Values {
			if Extend(e.Value, bits, v.Type.Signed) == word {
				return append(dst, e.Name...)
			}
		}
	}
	return AppendInteger(dst, word, v.Type.Signed)
}

// AppendInteger adds a 64-bit number in decimal.
func AppendInteger(dst []byte, word uint64, signed bool) []byte {
	if signed {
		return strconv.AppendInt(dst, int64(word), 10)
	}
	return strconv.AppendUint(dst, word, 10)
}

func appendAddress(dst []byte, address uint64) []byte {
	return strconv.AppendUint(append(dst, "0x"...), address, 16)
}

const (
	lowerDigits = "0123456789abcdef"
	upperDigits = "0123456789ABCDEF"
)

// appendBuffer adds bytes as the conversion "r", "rx" or "rh" shows them.
func appendBuffer(dst, data []byte, conversion string) []byte {
	switch conversion {
	case "rx":
		return appendHexBytes(dst, data, `\x`, "", lowerDigits)
	case "rh":
		return appendHexBytes(dst, data, "", " ", lowerDigits)
	}
	for i, b := range data {
		if ' ' <= b && b <= '~' {
			dst = append(dst, b)
		} else {
			dst = appendBuffer(dst, data[i:i+1], "rx")
		}
	}
	return dst
}

func appendHexBytes(dst, data []byte, prefix, separator, digits string) []byte {
	for i, b := range data {
		if i > 0 {
			dst = append(dst, separator...)
		}
		dst = append(append(dst, prefix...), digits[b>>4], digits[b&15])
	}
	return dst
}

func appendInet(dst []byte, family uint64, address []byte) []byte {
	switch family {
	case unix.AF_INET:
		return netip.AddrFrom4([4]byte(address)).AppendTo(dst)
	case unix.AF_INET6:
		// inet_ntop(3) shows an IPv4-compatible address with dots.
		if [12]byte(address) == [12]byte{} && [2]byte(address[12:]) != [2]byte{} {
			return appendInet(append(dst, "::"...), unix.AF_INET, address[12:])
		}
		return netip.AddrFrom16([16]byte(address)).AppendTo(dst)
	}
	return dst
}
