package cdecl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/lang/types"
)

// needs is the names that a text uses and does not define. It errs towards too many.
type needs struct {
	typedefs  []string
	tags      []string // with their keyword; those only pointed to are left out
	constants []string
}

var (
	tagKeywords = []string{"struct", "union", "enum"}
	// beforeType is what may come before the name of a type, and builtinTypes what then is no typedef.
	beforeType   = strings.Fields("{ } ; ( , const volatile typedef extern static")
	builtinTypes = strings.Fields("struct union enum const volatile typedef extern static inline __inline __inline__ return " +
		"void _Bool char short int long signed __signed__ unsigned float double __int128 sizeof __attribute__ _Alignas _Atomic")
)

func isName(token string) bool {
	return token != "" && (token[0] == '_' || 'a' <= token[0]|0x20 && token[0]|0x20 <= 'z')
}

// findNeeds scans preprocessed text. C cannot be parsed until its typedefs are known, so it goes by neighbouring tokens.
func findNeeds(text string) needs {
	tokens := slices.Concat([]string{";"}, regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\w+|\S`).FindAllString(text, -1), []string{"", ""})
	var found needs
	defined := map[string]bool{}
	braces, brackets, inTypedef, inValue := 0, 0, false, false
	for i := 1; i < len(tokens)-2; i++ {
		before, token, after := tokens[i-1], tokens[i], tokens[i+1]
		switch {
		case token == "{" || token == "}":
			braces, inValue = braces+strings.Count(token, "{")-strings.Count(token, "}"), false
		case token == "[" || token == "]":
			brackets += strings.Count(token, "[") - strings.Count(token, "]")
		case token == "=" || token == ":" || token == ",":
			inValue = token != ","
		case token == "typedef" || token == ";":
			inTypedef, inValue = token == "typedef" || inTypedef && braces > 0, false
		case !isName(token) || slices.Contains(builtinTypes, token):
		case slices.Contains(tagKeywords, before) && after == "{":
			defined[before+" "+token] = true
		case slices.Contains(tagKeywords, before):
			if after != "*" && after != ";" {
				found.tags = append(found.tags, before+" "+token)
			}
		case slices.Contains(beforeType, before) && (isName(after) && after != "__attribute__" || after == "*" || after == "(" || after == ":" || after == ")"):
			found.typedefs = append(found.typedefs, token)
		case brackets > 0 || inValue:
			found.constants = append(found.constants, token)
		case inTypedef && braces == 0, (before == "{" || before == ",") && (after == "=" || after == "," || after == "}"):
			defined[token] = true
		}
	}
	for _, names := range []*[]string{&found.typedefs, &found.tags, &found.constants} {
		*names = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(*names, func(name string) bool { return defined[name] }))))
	}
	return found
}

// borrow looks up in the kernel what a text needs, and returns C that stands in for it: the
// same size and alignment, without the members. Conversion puts the kernel's types back.
func (d *Declarations) borrow(wanted needs) string {
	d.borrowed = map[string]*types.Type{}
	var c strings.Builder
	for _, name := range slices.Concat(wanted.tags, wanted.typedefs) {
		t := d.kernelType(name)
		switch d.borrowed[name] = t; {
		case t == nil:
		case strings.HasPrefix(name, "enum "):
			fmt.Fprintf(&c, "%s : %s { __%s_stand_in };\n", name, scalar(t), name[len("enum "):])
		case strings.Contains(name, " "):
			fmt.Fprintf(&c, "%s %s;\n", name, opaque(t))
		case scalar(t) != "":
			fmt.Fprintf(&c, "typedef %s %s;\n", scalar(t), name)
		default:
			fmt.Fprintf(&c, "typedef struct %s %s;\n", opaque(t), name)
		}
	}
	for _, name := range wanted.constants {
		enum := d.system.Enumerator(name, probe.Target{})
		if enum == nil {
			continue
		}
		d.borrowed[name] = enum
		i := slices.IndexFunc(enum.Enum.Values, func(e types.Enumerator) bool { return e.Name == name })
		fmt.Fprintf(&c, "enum { %s = %d };\n", name, int64(enum.Enum.Values[i].Value))
	}
	return c.String()
}

// scalar spells in C a type that may be a bitfield's or be computed with. It returns "" for any other.
func scalar(t *types.Type) string {
	switch {
	case t.Kind == types.Void:
		return "void"
	case t.Kind == types.Bool:
		return "_Bool"
	case t.Kind == types.Pointer:
		return "void *"
	case t.Kind != types.Int:
		return ""
	}
	name := map[int]string{1: "char", 2: "short", 4: "int", 8: "long"}[t.Size]
	if t.Signed {
		return "signed " + name
	}
	return "unsigned " + name
}

func opaque(t *types.Type) string {
	return fmt.Sprintf("{ char bytes[%d] __attribute__((aligned(%d))); }", t.Size, alignment(t))
}

// alignment works out what C gives a type. BTF does not record it, so a struct
// counts as packed if its size or an offset shows that it is.
func alignment(t *types.Type) int {
	switch t.Kind {
	case types.Array:
		return alignment(t.Elem)
	case types.Struct:
		widest := 1
		for _, f := range t.Fields() {
			align := alignment(f.Type)
			if f.Bits == 0 && f.Offset%align != 0 || t.Size%align != 0 {
				return 1
			}
			widest = max(widest, align)
		}
		return widest
	}
	return t.Align()
}
