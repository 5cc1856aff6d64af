// Package strftime formats times as glibc's strftime(3) does in the C locale, with
// bpftrace's %f for microseconds.
package strftime

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// maxWidth keeps a field such as %999999999d from taking all memory.
const maxWidth = 1024

// A field is one conversion's flags and width.
type field struct {
	// pad is '_', '-', '0', or zero for the conversion's own padding.
	pad         byte
	upper, swap bool
	width       int
}

// Append adds the time to dst. A conversion that it does not know is copied as it stands.
func Append(dst []byte, format string, t time.Time) []byte {
	for {
		text, rest, found := strings.Cut(format, "%")
		dst = append(dst, text...)
		if !found {
			return dst
		}
		f, length := parseField(rest)
		if length == len(rest) {
			return append(dst, format[len(text):]...)
		}
		dst = f.appendConversion(dst, format[len(text):len(text)+length+2], t)
		format = rest[length+1:]
	}
}

// parseField reads what lies between a % and its letter.
func parseField(text string) (f field, length int) {
	for ; length < len(text) && strings.IndexByte("_-0^#", text[length]) >= 0; length++ {
		switch flag := text[length]; flag {
		case '^':
			f.upper = true
		case '#':
			f.swap = true
		default:
			f.pad = flag
		}
	}
	for ; length < len(text) && '0' <= text[length] && text[length] <= '9'; length++ {
		f.width = min(f.width*10+int(text[length]-'0'), maxWidth)
	}
	// These ask for a locale's alternative forms, and the C locale has none.
	if length < len(text) && (text[length] == 'E' || text[length] == 'O') {
		length++
	}
	return f, length
}

func (f field) appendConversion(dst []byte, conversion string, t time.Time) []byte {
	letter := conversion[len(conversion)-1]
	if value, digits, pad := number(letter, t); digits > 0 {
		return f.appendNumber(dst, value, digits, pad)
	}
	start := len(dst)
	if format := abbreviation(letter); format != "" {
		dst = Append(dst, format, t)
	} else if layout := layout(letter); layout != "" {
		dst = t.AppendFormat(dst, layout)
	} else {
		dst = append(dst, conversion...)
	}
	switch {
	case letter == 'P' || f.swap && (letter == 'p' || letter == 'Z'):
		copy(dst[start:], bytes.ToLower(dst[start:]))
	case f.upper || f.swap && strings.IndexByte("aAbBh", letter) >= 0:
		copy(dst[start:], bytes.ToUpper(dst[start:]))
	}
	return f.padTo(dst, start, f.width)
}

func (f field) appendNumber(dst []byte, value int64, digits int, pad byte) []byte {
	switch f.pad {
	case 0:
		f.pad = pad
	case '-':
		digits = 0
	}
	return f.padTo(strconv.AppendInt(dst, value, 10), len(dst), max(digits, f.width))
}

// padTo widens dst[start:] on its left.
func (f field) padTo(dst []byte, start, width int) []byte {
	fill := byte(' ')
	if f.pad == '0' {
		fill = '0'
	}
	for len(dst)-start < width {
		dst = append(dst, 0)
		copy(dst[start+1:], dst[start:])
		dst[start] = fill
	}
	return dst
}

// number returns a numeric conversion's value, usual width and usual padding. The width
// is zero for any other conversion.
func number(letter byte, t time.Time) (value int64, digits int, pad byte) {
	var n int
	digits, pad = 2, '0'
	switch letter {
	case 'C':
		n = t.Year() / 100
	case 'd':
		n = t.Day()
	case 'e':
		n, pad = t.Day(), '_'
	case 'f':
		n, digits = t.Nanosecond()/1000, 6
	case 'G':
		n, _ = t.ISOWeek()
	case 'g':
		n, _ = t.ISOWeek()
		n %= 100
	case 'H':
		n = t.Hour()
	case 'I':
		n = (t.Hour()+11)%12 + 1
	case 'j':
		n, digits = t.YearDay(), 3
	case 'k':
		n, pad = t.Hour(), '_'
	case 'l':
		n, pad = (t.Hour()+11)%12+1, '_'
	case 'M':
		n = t.Minute()
	case 'm':
		n = int(t.Month())
	case 'S':
		n = t.Second()
	case 's':
		return t.Unix(), 1, '_'
	case 'U':
		n = (t.YearDay() + 6 - int(t.Weekday())) / 7
	case 'u':
		n, digits = (int(t.Weekday())+6)%7+1, 1
	case 'V':
		_, n = t.ISOWeek()
	case 'W':
		n = (t.YearDay() + 6 - (int(t.Weekday())+6)%7) / 7
	case 'w':
		n, digits = int(t.Weekday()), 1
	case 'Y':
		n = t.Year()
	case 'y':
		n = t.Year() % 100
	default:
		digits = 0
	}
	return int64(n), digits, pad
}

// abbreviation returns the format that a conversion is short for, if it is.
func abbreviation(letter byte) string {
	switch letter {
	case 'c':
		return "%a %b %e %H:%M:%S %Y"
	case 'D', 'x':
		return "%m/%d/%y"
	case 'F':
		return "%Y-%m-%d"
	case 'R':
		return "%H:%M"
	case 'r':
		return "%I:%M:%S %p"
	case 'T', 'X':
		return "%H:%M:%S"
	}
	return ""
}

// layout returns the time package's layout for a conversion that gives text, if it does.
func layout(letter byte) string {
	switch letter {
	case 'A':
		return "Monday"
	case 'a':
		return "Mon"
	case 'B':
		return "January"
	case 'b', 'h':
		return "Jan"
	case 'p', 'P':
		return "PM"
	case 'Z':
		return "MST"
	case 'z':
		return "-0700"
	case 'n':
		return "\n"
	case 't':
		return "\t"
	case '%':
		return "%"
	}
	return ""
}
