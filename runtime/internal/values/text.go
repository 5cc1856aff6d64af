package values

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/strftime"
)

// AppendText adds a value as print shows it. Unlike Decode it allocates nothing, once the value's names are known.
func (d *Decoder) AppendText(dst []byte, v Value, style report.Style) []byte {
	switch v.Type.Kind {
	case types.String:
		return d.appendString(dst, v, style)
	case types.Int:
		if v.Type.Float {
			return v.Float().Append(dst)
		}
		if name := enumerator(v); name != "" {
			return append(dst, name...)
		}
		return report.AppendInteger(dst, v.Word(), v.Type.Signed)
	case types.Pointer:
		return report.AppendAddress(dst, v.Word())
	case types.Buffer:
		return report.AppendBuffer(dst, v.Contents())
	case types.Array:
		return d.appendMembers(dst, v, report.ArrayBrackets, style)
	case types.Tuple:
		return d.appendMembers(dst, v, style.TupleBrackets(), style)
	case types.Struct, types.Record:
		if !showsView(v.Type) {
			return d.appendMembers(dst, v, style.FieldBrackets(), style)
		}
	case types.KSym: // Its addresses may be too many to remember.
		return d.appendKernelSymbol(dst, v.Word())
	case types.Inet:
		return appendInet(dst, v.Member(0).Word(), v.Member(1).bytes)
	case types.MAC:
		return appendHexBytes(dst, v.bytes, "", ":", upperDigits)
	case types.Timestamp:
		return strftime.Append(dst, d.text(v.Member(0).Word()), d.Time(types.Clock(v.Member(1).Word()), v.Member(2).Word()))
	}
	return d.renderer.Append(dst, d.Decode(v), style)
}

func (d *Decoder) appendMembers(dst []byte, v Value, brackets report.Brackets, style report.Style) []byte {
	fields := v.Type.Fields()
	return brackets.Join(dst, v.Len(), func(dst []byte, i int) []byte {
		if fields != nil {
			dst = style.AppendFieldName(dst, fields[i].Name)
		}
		return d.AppendText(dst, v.Member(i), style)
	})
}

func (d *Decoder) appendString(dst []byte, v Value, style report.Style) []byte {
	text := v.Contents()
	return append(d.appendTraced(dst, text, style), d.trailer(v, text)...)
}

// appendTraced adds text that a traced process may have chosen, unless the script itself spells it.
func (d *Decoder) appendTraced(dst, text []byte, style report.Style) []byte {
	if !style.Terminal || d.literals[string(text)] {
		return append(dst, text...)
	}
	return report.AppendEscaped(dst, text, "\n\t")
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
	return report.AppendBuffer(dst, data)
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
