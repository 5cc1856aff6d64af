package kerneltypes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// Spell writes a type as C does in a cast.
func Spell(t btf.Type) string { return declare(t, "", "") }

// Definitions returns the C text of the structs, unions and enums whose names, such as
// "struct path", are accepted. Each starts with its module.
func (t *Types) Definitions(accept func(name string) bool) ([]string, error) {
	if _, err := t.Spec(); err != nil {
		return nil, err
	}
	var texts []string
	for module, spec := range t.specs("") {
		for candidate, err := range spec.All() {
			if err != nil {
				return nil, err
			}
			if name := definedName(candidate); strings.Contains(name, " ") && candidate.TypeName() != "" && accept(name) {
				texts = append(texts, fmt.Sprintf("%s: %s %s;", module, name, body(candidate, "")))
			}
		}
	}
	slices.Sort(texts)
	return texts, nil
}

// declare wraps a declarator, such as a name, in a type. C builds one from the inside out.
func declare(t btf.Type, declarator, indent string) string {
	switch t := t.(type) {
	case *btf.Pointer:
		switch t.Target.(type) {
		case *btf.FuncProto, *btf.Array:
			return declare(t.Target, "(*"+declarator+")", indent)
		}
		return declare(t.Target, "*"+declarator, indent)
	case *btf.Array:
		return declare(t.Type, fmt.Sprintf("%s[%d]", declarator, t.Nelems), indent)
	case *btf.FuncProto:
		var params []string
		for _, param := range t.Params {
			if IsVoid(param.Type) {
				params = append(params, "...")
			} else {
				params = append(params, Spell(param.Type))
			}
		}
		return declare(t.Return, declarator+"("+cmp.Or(strings.Join(params, ", "), "void")+")", indent)
	case *btf.Const:
		return qualify("const", t.Type, declarator, indent)
	case *btf.Volatile:
		return qualify("volatile", t.Type, declarator, indent)
	case *btf.Restrict:
		return qualify("restrict", t.Type, declarator, indent)
	case *btf.TypeTag:
		return declare(t.Type, declarator, indent)
	}
	return strings.TrimSpace(specifier(t, indent) + " " + declarator)
}

func qualify(qualifier string, t btf.Type, declarator, indent string) string {
	switch t.(type) {
	case *btf.Pointer:
		return declare(t, strings.TrimSpace(qualifier+" "+declarator), indent)
	case *btf.Array: // Its elements carry the qualifier too.
		return declare(t, declarator, indent)
	}
	return qualifier + " " + declare(t, declarator, indent)
}

func specifier(t btf.Type, indent string) string {
	if forward, ok := t.(*btf.Fwd); ok {
		return forward.Kind.String() + " " + forward.Name
	}
	if name := definedName(t); strings.HasSuffix(name, " ") {
		return name + body(t, indent)
	}
	return cmp.Or(definedName(t), t.TypeName(), "void")
}

// body writes the braces of a struct, union or enum, and what is between them.
func body(t btf.Type, indent string) string {
	inner := indent + "\t"
	text := "{\n"
	var members []btf.Member
	switch t := t.(type) {
	case *btf.Struct:
		members = t.Members
	case *btf.Union:
		members = t.Members
	case *btf.Enum:
		for _, value := range t.Values {
			var number any = value.Value
			if t.Signed {
				number = int64(value.Value)
			}
			text += fmt.Sprintf("%s%s = %d,\n", inner, value.Name, number)
		}
	}
	for _, member := range members {
		text += inner + declare(member.Type, member.Name, inner)
		if member.BitfieldSize > 0 {
			text += fmt.Sprintf(": %d", member.BitfieldSize)
		}
		text += ";\n"
	}
	return text + indent + "}"
}
