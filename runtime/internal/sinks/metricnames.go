package sinks

// A script may call its maps and keys anything, and Prometheus has rules for names. These are those of "promtool check metrics".

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// reservedWord matches the types of metrics, abbreviated units, and units other than the base ones.
var reservedWord = sync.OnceValue(func() *regexp.Regexp {
	const (
		prefixes = "pico|nano|micro|milli|centi|deci|deca|hecto|kilo|kibi|mega|mibi|giga|gibi|tera|tebi|peta|pebi"
		base     = "amperes|bytes|celsius|grams|joules|kelvin|meters|metres|seconds|volts"
		others   = "minutes|hours|days|weeks|kelvins|fahrenheit|rankine|inches|yards|miles|bits|calories|pounds|ounces"
	)
	return regexp.MustCompile(`^(counter|gauge|histogram|summary|[mun]?s|sec|[kmgtp]?b|[mhd]|(` + prefixes + `)(` + base + `)|(` + prefixes + `)?(` + others + `))$`)
})

// wordsOf splits a name at its underscores and capitals.
func wordsOf(name string) []string {
	var spaced []byte
	for i, c := range []byte(name) {
		isUpper := func(c byte) bool { return 'A' <= c && c <= 'Z' }
		if i > 0 && isUpper(c) && !isUpper(name[i-1]) {
			spaced = append(spaced, '_')
		}
		spaced = append(spaced, c)
	}
	return strings.FieldsFunc(strings.ToLower(string(spaced)), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

// metricName joins a reserved word to the one before it, or else to "map". The name has no ending for the kind.
func metricName(words []string, kind metricKind) string {
	var kept []string
	for _, word := range words {
		for reservedWord().MatchString(word) {
			before := "map"
			if last := len(kept) - 1; last >= 0 {
				before, kept = kept[last], kept[:last]
			}
			word = before + word
		}
		kept = append(kept, word)
	}
	if len(kept) == 0 {
		kept = []string{"samples"}
	}
	// These endings belong to the series of counters and histograms.
	if kind != counterMetric && slices.Contains([]string{"total", "count", "sum", "bucket"}, kept[len(kept)-1]) {
		kept = append(kept, "value")
	}
	return "sonde_" + strings.Join(kept, "_")
}

func labelName(key string) string {
	name := cmp.Or(strings.Join(wordsOf(key), "_"), "key")
	if name[0] <= '9' {
		return "key" + name
	}
	return name
}

// unique gives a name that is taken a number.
func unique(name string, taken map[string]bool) string {
	free := name
	for number := 2; taken[free]; number++ {
		free = fmt.Sprint(name, "_", number)
	}
	taken[free] = true
	return free
}
