package values

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang/printf"
	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/shell"
)

// A Template is a printf format, compiled for the arguments of one event.
//
// bpftrace's printf is not C's, and this one follows it: but for floats, a precision and the space flag have
// no effect, and padding of either kind goes outside the sign and the 0x.
type Template struct {
	fields []field
	tail   string
}

// A field is a stretch of text and the conversion after it.
type field struct {
	text    string
	arg     plan.Arg
	convert func(dst []byte, v Value) []byte
	// padding is as long as the least width.
	padding string
	left    bool
	// numeric is set if the result is made of digits and signs, whatever was traced.
	numeric bool
}

// Compile prepares a format for records that have the given arguments.
func (d *Decoder) Compile(source string, args []plan.Arg, style report.Style) (*Template, error) {
	format, err := printf.Parse(source)
	if err != nil {
		return nil, err
	}
	if len(format.Verbs) != len(args) {
		return nil, fmt.Errorf("the format %q has %d conversions for %d arguments", source, len(format.Verbs), len(args))
	}
	template := &Template{tail: format.Texts[len(args)]}
	for i, verb := range format.Verbs {
		f := field{text: format.Texts[i], arg: args[i], left: strings.Contains(verb.Flags, "-")}
		fill := " "
		// Zeros on the right would make another number.
		if strings.Contains(verb.Flags, "0") && !f.left {
			fill = "0"
		}
		f.padding = strings.Repeat(fill, verb.Width)
		f.convert, f.numeric = d.converter(verb, f.arg.Type, style)
		template.fields = append(template.fields, f)
	}
	return template, nil
}

// Append adds the text for one record.
func (t *Template) Append(dst, record []byte) []byte {
	for i := range t.fields {
		f := &t.fields[i]
		dst = f.appendValue(append(dst, f.text...), record)
	}
	return append(dst, t.tail...)
}

// Command returns the shell command for one record. Only the format, numbers and the script's
// own constants are shell syntax in it.
func (t *Template) Command(record []byte) *shell.Command {
	var command shell.Command
	for _, f := range t.fields {
		command.AddCode([]byte(f.text))
		if text := f.appendValue(nil, record); f.numeric || f.arg.Constant {
			command.AddCode(text)
		} else {
			command.AddText(text)
		}
	}
	command.AddCode([]byte(t.tail))
	return &command
}

func (f *field) appendValue(dst, record []byte) []byte {
	start := len(dst)
	dst = f.convert(dst, Of(f.arg.Type, record[f.arg.Offset:]))
	end := len(dst)
	if end-start >= len(f.padding) {
		return dst
	}
	padding := f.padding[end-start:]
	if dst = append(dst, padding...); !f.left {
		copy(dst[start+len(padding):], dst[start:end])
		copy(dst[start:], padding)
	}
	return dst
}

func (d *Decoder) converter(verb printf.Verb, t *types.Type, style report.Style) (convert func([]byte, Value) []byte, numeric bool) {
	switch {
	case t.Kind == types.Buffer:
		return func(dst []byte, v Value) []byte { return appendBuffer(dst, v.Contents(), verb.Conversion) }, false
	case t.Kind == types.String:
		return func(dst []byte, v Value) []byte { return d.appendString(dst, v, style) }, false
	case !t.IsScalar() || verb.Conversion == "s" || verb.Conversion[0] == 'r':
		return func(dst []byte, v Value) []byte { return d.AppendText(dst, v, style) }, false
	case verb.IsFloat():
		return floatConverter(verb), true
	case verb.Conversion == "c":
		return func(dst []byte, v Value) []byte { return d.appendTraced(dst, []byte{byte(v.Word())}, style) }, false
	case verb.Conversion == "gr":
		return func(dst []byte, v Value) []byte { return appendGFPFlags(dst, uint32(v.Word())) }, false
	}
	return integerConverter(verb), true
}

func integerConverter(verb printf.Verb) func([]byte, Value) []byte {
	bits := 64
	switch verb.Length {
	case "hh":
		bits = 8
	case "h":
		bits = 16
	case "":
		bits = 32
	}
	base, prefix, alternate := 10, "", strings.Contains(verb.Flags, "#")
	switch verb.Conversion {
	case "d", "i":
		plus := strings.Contains(verb.Flags, "+")
		return func(dst []byte, v Value) []byte {
			n := int64(Extend(v.Word(), bits, true))
			if plus && n >= 0 {
				dst = append(dst, '+')
			}
			return strconv.AppendInt(dst, n, 10)
		}
	case "o":
		base, prefix = 8, "0"
	case "x", "X":
		base, prefix = 16, "0x"
	case "p":
		base, prefix, alternate, bits = 16, "0x", true, 64
	}
	upper := verb.Conversion == "X"
	return func(dst []byte, v Value) []byte {
		start, n := len(dst), Extend(v.Word(), bits, false)
		if alternate && n != 0 {
			dst = append(dst, prefix...)
		}
		dst = strconv.AppendUint(dst, n, base)
		if upper {
			copy(dst[start:], bytes.ToUpper(dst[start:]))
		}
		return dst
	}
}
