// Package literal reads integers and strings as scripts write them.
package literal

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// suffixes are durations, and C's sizes, which mean nothing here.
var suffixes = map[string]uint64{
	"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9,
	"": 1, "u": 1, "l": 1, "ul": 1, "ll": 1, "ull": 1, "U": 1, "L": 1, "UL": 1, "LL": 1, "ULL": 1,
}

// Integer reads a decimal, octal, hexadecimal or scientific integer, with any underscores and suffix.
func Integer(text string) (uint64, error) {
	digits, alphabet := strings.ReplaceAll(text, "_", ""), "0123456789e"
	hexadecimal := strings.HasPrefix(digits, "0x") || strings.HasPrefix(digits, "0X")
	if hexadecimal {
		alphabet = "0123456789abcdefABCDEFxX"
	}
	suffix := strings.TrimLeft(digits, alphabet)
	digits, exponent := strings.TrimSuffix(digits, suffix), "0"
	if mantissa, power, ok := strings.Cut(digits, "e"); ok && !hexadecimal {
		digits, exponent = mantissa, power
	}
	scale, known := suffixes[suffix]
	value, err := strconv.ParseUint(digits, 0, 64)
	power, powerErr := strconv.ParseUint(exponent, 10, 8)
	if !known || strings.HasPrefix(text, "_") || errors.Is(err, strconv.ErrSyntax) || errors.Is(powerErr, strconv.ErrSyntax) {
		return 0, fmt.Errorf("invalid integer: %s", text)
	}
	overflow, value := bits.Mul64(value, scale)
	for ; power > 0 && overflow == 0; power-- {
		overflow, value = bits.Mul64(value, 10)
	}
	if err != nil || overflow != 0 {
		return 0, fmt.Errorf("overflow error: %s does not fit in 64 bits", text)
	}
	return value, nil
}

// String reads a string in double quotes.
func String(quoted string) (string, error) {
	var text strings.Builder
	for rest := quoted[1 : len(quoted)-1]; ; {
		before, after, found := strings.Cut(rest, `\`)
		text.WriteString(before)
		if !found {
			return text.String(), nil
		}
		c, length := escape(after)
		if length == 0 {
			return "", fmt.Errorf(`invalid escape character: \%.1s`, after)
		}
		text.WriteByte(c)
		rest = after[length:]
	}
}

// escape reads what follows a backslash. The length is 0 if it is no escape.
func escape(text string) (c byte, length int) {
	if text == "" {
		return 0, 0
	}
	if i := strings.IndexByte(`abefnrtv"'\`, text[0]); i >= 0 {
		return "\a\b\x1b\f\n\r\t\v\"'\\"[i], 1
	}
	start, base := 0, 8
	if text[0] == 'x' {
		start, base = 1, 16
	}
	for end := min(3, len(text)); end > start; end-- {
		if n, err := strconv.ParseUint(text[start:end], base, 8); err == nil {
			return byte(n), end
		}
	}
	return 0, 0
}

// Float reads a decimal number with a fraction, such as 0.5 or 1.5e-3.
func Float(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is not a valid floating-point number", text)
	}
	return value, nil
}
