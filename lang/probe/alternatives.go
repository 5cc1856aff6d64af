package probe

import (
	"slices"
	"strings"
)

// Alternatives splits the names of "a|b". A bar stays if it is between brackets, as in the
// arguments of a template, or if it spells a C++ operator.
func Alternatives(pattern string) []string {
	if !strings.Contains(pattern, "|") {
		return []string{pattern}
	}
	var bars, open []int // The second has how many bars came before each bracket that is still open.
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case strings.HasPrefix(pattern[i:], operator) && (i == 0 || !isInWord(pattern[i-1])):
			i += len(operator) + operatorLength(pattern[i+len(operator):]) - 1
		case c == '|':
			bars = append(bars, i)
		case strings.IndexByte("([{<", c) >= 0:
			open = append(open, len(bars))
		case strings.IndexByte(")]}>", c) >= 0 && len(open) > 0:
			bars, open = bars[:open[len(open)-1]], open[:len(open)-1]
		}
	}
	var names []string
	start := 0
	for _, end := range append(bars, len(pattern)) {
		names, start = append(names, pattern[start:end]), end+1
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

const operator = "operator"

func isInWord(c byte) bool { return c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// operatorLength returns how many of the bars or angle brackets that start a text are an operator's.
// The last bar is a separator if another name follows it.
func operatorLength(text string) int {
	if angles := len(text) - len(strings.TrimLeft(text, "<>-=")); angles > 0 {
		return angles
	}
	rest := strings.TrimLeft(text, "|")
	bars := len(text) - len(rest)
	rest = strings.TrimLeft(rest, "*")
	goesOn := rest == "" || strings.IndexByte("|(<[.= ", rest[0]) >= 0 && !strings.HasPrefix(rest, "(anonymous")
	if bars > 2 || bars > 0 && !goesOn {
		return bars - 1
	}
	return bars
}
