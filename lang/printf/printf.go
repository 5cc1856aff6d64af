// Package printf parses the format strings of printf and its kin.
package printf

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Format is a parsed format: Texts[0], Verbs[0], Texts[1], and so on. Each verb takes one argument.
type Format struct {
	Source string
	Texts  []string // one more than Verbs; "%%" is already "%"
	Verbs  []Verb
}

// Verb is one conversion, such as %-8llx.
type Verb struct {
	Flags      string // any of "-+ #0"
	Width      int    // 0 if absent
	Precision  int    // -1 if absent
	Length     string // "", "hh", "h", "l", "ll", "j", "z" or "t"
	Conversion string // "d", "i", "u", "o", "x", "X", "c", "p", "s", "r", "rx", "rh", "gr", or one for a float
}

// IsFloat reports whether the verb takes a floating-point number.
func (v Verb) IsFloat() bool {
	return len(v.Conversion) == 1 && strings.Contains("fFeEgG", v.Conversion)
}

// MaxWidth is the largest width or precision.
const MaxWidth = 1 << 16

// Longer spellings come before their prefixes.
var (
	lengths     = []string{"hh", "h", "ll", "l", "j", "z", "t"}
	conversions = []string{"rx", "rh", "r", "gr", "d", "i", "u", "o", "x", "X", "c", "p", "s", "f", "F", "e", "E", "g", "G"}
)

// Parse splits source into text and verbs.
func Parse(source string) (*Format, error) {
	format := &Format{Source: source}
	var text strings.Builder
	for rest := source; ; {
		before, after, found := strings.Cut(rest, "%")
		text.WriteString(before)
		if !found {
			format.Texts = append(format.Texts, text.String())
			return format, nil
		}
		if rest, found = strings.CutPrefix(after, "%"); found {
			text.WriteByte('%')
			continue
		}
		if letter := strings.TrimLeft(rest, "-+ #.0123456789"); letter == "" || !unicode.IsLetter(rune(letter[0])) || letter[0] > unicode.MaxASCII {
			text.WriteByte('%') // as in "100%\n"
			continue
		}
		verb, err := parseVerb(&rest)
		if err != nil {
			return nil, err
		}
		format.Texts, format.Verbs = append(format.Texts, text.String()), append(format.Verbs, verb)
		text.Reset()
	}
}

// parseVerb consumes what follows a percent sign.
func parseVerb(rest *string) (Verb, error) {
	start := *rest
	verb := Verb{Flags: takeAny(rest, "-+ #0"), Width: takeNumber(rest), Precision: -1}
	if takeOne(rest, ".") != "" {
		verb.Precision = takeNumber(rest)
	}
	verb.Length = takeOne(rest, lengths...)
	verb.Conversion = takeOne(rest, conversions...)
	taken := len(start) - len(*rest)
	switch {
	case verb.Conversion == "":
		return verb, fmt.Errorf("invalid format specifier: %%%.*s", taken+1, start)
	case max(verb.Width, verb.Precision) > MaxWidth:
		return verb, fmt.Errorf("the width of %%%s is over the limit of %d", start[:taken], MaxWidth)
	}
	return verb, nil
}

func takeAny(rest *string, characters string) string {
	whole := *rest
	*rest = strings.TrimLeft(whole, characters)
	return whole[:len(whole)-len(*rest)]
}

func takeNumber(rest *string) int {
	n, _ := strconv.Atoi(takeAny(rest, "0123456789")) // 0 if absent, the largest int if too long
	return n
}

func takeOne(rest *string, choices ...string) string {
	for _, choice := range choices {
		if after, ok := strings.CutPrefix(*rest, choice); ok {
			*rest = after
			return choice
		}
	}
	return ""
}
