package usertypes

import (
	"debug/dwarf"
	"slices"
	"strings"

	"sonde/usym/debuginfo"
)

const (
	languageGo = 0x16
	// attrGoKind has a type's reflect.Kind.
	attrGoKind            dwarf.Attr = 0x2900
	kindSlice, kindString            = 23, 24
)

func inGo(e *debuginfo.Entry) bool { return number(e.Unit(), dwarf.AttrLanguage) == languageGo }

// isGoResult tells apart the results, which Go lists among the parameters.
func isGoResult(parameter *debuginfo.Entry) bool {
	return number(parameter.Origin(dwarf.AttrVarParam), dwarf.AttrVarParam) != 0
}

// goResults lists each result once. The compiler repeats one that it keeps in memory.
func goResults(function *debuginfo.Entry) (results []*debuginfo.Entry) {
	seen := map[string]bool{}
	for _, p := range childrenWith(function, dwarf.TagFormalParameter) {
		if isGoResult(p) && !seen[p.Name()] {
			seen[p.Name()], results = p.Name() != "_", append(results, p)
		}
	}
	return results
}

// dictionaryPlace returns where among its parameters a generic function takes the dictionary of
// its types, which the debug information leaves out, or -1.
func dictionaryPlace(function string) int {
	end := strings.LastIndexByte(function, ']')
	// The functions that compare and hash a type are named after it, as in type:.eq.T[go.shape.int].
	if end < 0 || !strings.Contains(function, "[go.shape.") || strings.HasPrefix(function, "type:") || strings.HasPrefix(function, "type..") {
		return -1
	}
	method := strings.TrimPrefix(strings.TrimPrefix(function[end+1:], ")"), ".")
	switch stem := strings.TrimRight(method, "0123456789"); {
	case strings.ContainsAny(method, ".-"), stem != method && slices.Contains([]string{"func", "gowrap", "deferwrap"}, stem):
		return -1 // A closure has captured it.
	case method == "", strings.HasSuffix(strings.TrimRight(function[:end], "0123456789"), "_"): // as Go 1.18 and 1.19 name shapes
		return 0
	}
	return 1 // after the receiver
}

// goDeclaration looks through the names that a generic function has for its types.
func goDeclaration(parameter *debuginfo.Entry, name string) string {
	of := parameter.Type()
	if of != nil && strings.HasPrefix(of.Name(), ".param") {
		of = of.Type()
	}
	if of == nil {
		return name
	}
	return name + " " + of.Name()
}
