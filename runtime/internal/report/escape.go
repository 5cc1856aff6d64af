package report

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

// AppendEscaped adds text with \xNN for each control character that is not among kept, and
// for each byte that is not part of valid UTF-8.
func AppendEscaped(dst, text []byte, kept string) []byte {
	plain := plainLength(text)
	for dst, text = append(dst, text[:plain]...), text[plain:]; len(text) > 0; {
		character, size := DecodeRune(text)
		if unicode.IsControl(character) && !strings.ContainsRune(kept, character) || size == 1 && character >= utf8.RuneSelf {
			dst = AppendBuffer(dst, text[:size])
		} else {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// plainLength returns how much of the start of text is printable ASCII, as most text is throughout.
func plainLength[T string | []byte](text T) int {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return i
		}
	}
	return len(text)
}

// DecodeRune returns the first character of text, or its first byte if that starts none.
func DecodeRune(text []byte) (character rune, size int) {
	if text[0] >= utf8.RuneSelf {
		if character, size = utf8.DecodeRune(text); size > 1 {
			return character, size
		}
	}
	return rune(text[0]), 1
}

// Printable returns traced text as one line of valid UTF-8 that any reader can show.
func Printable(text string) string {
	if plainLength(text) == len(text) {
		return text
	}
	return string(AppendEscaped(nil, []byte(text), ""))
}

// AppendBuffer adds bytes, with \xNN for each that is not printable ASCII.
func AppendBuffer(dst, data []byte) []byte {
	for i, b := range data {
		if ' ' <= b && b <= '~' {
			dst = append(dst, b)
		} else {
			dst = hex.AppendEncode(append(dst, `\x`...), data[i:i+1])
		}
	}
	return dst
}
