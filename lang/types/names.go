package types

import (
	"fmt"
	"strings"
)

var kindNames = [...]string{
	Invalid: "none", Void: "void", Bool: "bool", Int: "int", Pointer: "pointer", String: "string", Buffer: "buffer",
	Array: "array", Struct: "c_type", Tuple: "tuple", Record: "record", UStack: "ustack", KStack: "kstack",
	USym: "usym_t", KSym: "ksym_t", Inet: "inet", MAC: "mac_address", Timestamp: "timestamp",
	CgroupPath: "cgroup_path_t", Username: "username_t", Aggregate: "aggregate",
}

func (k Kind) String() string { return kindNames[k] }

// String spells t as bpftrace does.
func (t *Type) String() string {
	switch t.Kind {
	case Int:
		return t.integerName()
	case Pointer:
		return t.Elem.String() + " *"
	case Array:
		return fmt.Sprintf("%s[%d]", t.Elem, t.Len)
	case String, Buffer, Inet:
		return fmt.Sprintf("%s[%d]", t.Kind, t.Size)
	case Struct:
		return t.Name
	case Tuple:
		return "(" + t.joinFields(",") + ")"
	case Record:
		return "record { " + t.joinFields(", ") + " }"
	case UStack, KStack:
		if t.Stack.Limit == 0 {
			return fmt.Sprintf("%s_%s", t.Kind, t.Stack.Mode)
		}
		return fmt.Sprintf("%s_%s_%d", t.Kind, t.Stack.Mode, t.Stack.Limit)
	case USym:
		if t.Stack.Mode == CppTypeMode {
			return "cpp_type_t"
		}
	case Aggregate:
		return string(t.Aggregation.Function) + "_t"
	}
	return t.Kind.String()
}

func (t *Type) integerName() string {
	switch {
	case t.Enum != nil && t.Enum.Name != "":
		return "enum " + t.Enum.Name
	case t.Float:
		return fmt.Sprint("float", 8*t.Size)
	case t.Signed:
		return fmt.Sprint("int", 8*t.Size)
	}
	return fmt.Sprint("uint", 8*t.Size)
}

func (t *Type) joinFields(separator string) string {
	var parts []string
	for _, f := range t.Fields() {
		if f.Name == "" {
			parts = append(parts, f.Type.String())
		} else {
			parts = append(parts, fmt.Sprintf(".%s = %s", f.Name, f.Type))
		}
	}
	return strings.Join(parts, separator)
}
