package cdecl

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"

	"sonde/lang/diag"
	"sonde/lang/types"
)

// cc ignores the packed attribute on an enum, but honours a stated type, as in "enum e : char {".
// So once the values are known, the type is written into the text, which is translated again.

// enumTypes holds the type to write before a brace, by the file's name and the brace's offset.
type enumTypes map[string]map[int]string

// findPackedEnums fills in r.packed, and reports whether there are any.
func (r *reader) findPackedEnums(enums map[string]*cc.EnumType) bool {
	r.packed = enumTypes{}
	packedAfter := regexp.MustCompile(`^\s*(__packed\b|__attribute__\s*\(\([^;)]*packed)`)
	for name, enum := range enums {
		first := enum.Enumerators()[0].Token
		if name != first.SrcStr() {
			continue
		}
		at := first.Position()
		span := r.locate(at.Filename, strconv.Itoa(at.Line), strconv.Itoa(at.Column))
		brace := strings.LastIndexByte(span.File.Text[:span.Start], '{')
		if brace < 0 || span.Text() != name { // made by a macro
			continue
		}
		head := span.File.Text[max(0, strings.LastIndex(span.File.Text[:brace], "enum ")):brace]
		_, tail, _ := strings.Cut(span.File.Text[brace:], "}")
		if packedAfter.MatchString(strings.TrimPrefix(head, "enum")) || packedAfter.MatchString(tail) {
			if r.packed[span.File.Name] == nil {
				r.packed[span.File.Name] = map[int]string{}
			}
			r.packed[span.File.Name][brace] = scalar(narrowest(enum))
		}
	}
	return len(r.packed) > 0
}

func narrowest(enum *cc.EnumType) *types.Type {
	signed, size := enum.Min() < 0, 1
	magnitude := enum.Max()
	if signed {
		magnitude = max(magnitude, uint64(^enum.Min())) << 1
	}
	for size < 8 && magnitude>>(8*size) != 0 {
		size *= 2
	}
	return types.Integer(size, signed)
}

// text returns the text of span, with the types written in. An attribute
// straight after "enum" is blanked, since cc cannot parse one there.
func (e enumTypes) text(span diag.Span) string {
	text, inFile := span.Text(), e[span.File.Name]
	for _, brace := range slices.Backward(slices.Sorted(maps.Keys(inFile))) {
		if span.Start <= brace && brace < span.End {
			text = text[:brace-span.Start] + " : " + inFile[brace] + text[brace-span.Start:]
		}
	}
	if !strings.Contains(text, "enum __") {
		return text
	}
	return regexp.MustCompile(`\benum __(packed\b|attribute__ ?\(\(\w+\)\))`).ReplaceAllStringFunc(text, func(start string) string {
		return "enum" + strings.Repeat(" ", len(start)-len("enum"))
	})
}
