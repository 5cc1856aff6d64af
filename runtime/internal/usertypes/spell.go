package usertypes

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"strings"

	"sonde/usym/debuginfo"
)

var keywordOf = map[dwarf.Tag]string{
	dwarf.TagStructType: "struct ", dwarf.TagClassType: "struct ", dwarf.TagUnionType: "union ", dwarf.TagEnumerationType: "enum ",
}

var suffixOf = map[dwarf.Tag]string{dwarf.TagPointerType: "*", dwarf.TagReferenceType: "&", dwarf.TagRvalueReferenceType: "&&"}

// spell writes a type as bpftrace lists it, as in "const char* const*". Where that has only
// "<unknown type>", the same style is carried on: each part follows what it applies to.
func spell(e *debuginfo.Entry) string {
	steps := 256 // A function's type can name another many times.
	return spellWithin(e, &steps)
}

func spellWithin(e *debuginfo.Entry, steps *int) string {
	if *steps--; *steps < 0 {
		return "..."
	}
	if e == nil {
		return "void"
	}
	inner := func() string { return spellWithin(e.Type(), steps) }
	switch {
	case keywordOf[e.Tag] != "":
		return keywordOf[e.Tag] + cmp.Or(e.Name(), "<anonymous>")
	case suffixOf[e.Tag] != "":
		return inner() + suffixOf[e.Tag]
	case qualifiers[e.Tag] != "" && isQualifiedPointer(e):
		return inner() + " " + qualifiers[e.Tag]
	case qualifiers[e.Tag] != "":
		return qualifiers[e.Tag] + " " + strings.TrimPrefix(inner(), qualifiers[e.Tag]+" ") // An array repeats that of its elements.
	case e.Tag == dwarf.TagPtrToMemberType:
		return inner() + " " + strings.TrimPrefix(spellWithin(e.Follow(dwarf.AttrContainingType), steps), "struct ") + "::*"
	case e.Tag == dwarf.TagSubroutineType:
		var given []string
		for _, p := range childrenWith(e, dwarf.TagFormalParameter) {
			if !p.Has(dwarf.AttrArtificial) && *steps > 0 {
				given = append(given, spellWithin(p.Type(), steps))
			}
		}
		return inner() + "(" + strings.Join(given, ", ") + ")"
	case e.Tag == dwarf.TagArrayType:
		text := inner()
		for _, n := range lengths(e) {
			text += strings.Replace(fmt.Sprintf("[%d]", n), "[0]", "[]", 1)
		}
		return text
	}
	return cmp.Or(e.Name(), "<unknown type>")
}

func isQualifiedPointer(e *debuginfo.Entry) bool {
	for i := 0; i < len(qualifiers) && e != nil && qualifiers[e.Tag] != ""; i++ {
		e = e.Type()
	}
	return e != nil && (suffixOf[e.Tag] != "" || e.Tag == dwarf.TagPtrToMemberType)
}
