package kerneltypes

import (
	"slices"
	"strings"

	"sonde/lang/processor"
	"sonde/lang/types"
)

// Parse returns the type that a tracepoint's format spells, such as "const char *const *".
// One that is not known is void. Only a name beyond the common ones makes it read BTF.
func (t *Types) Parse(text string) *types.Type {
	words := slices.DeleteFunc(strings.Fields(strings.ReplaceAll(text, "*", " ")), func(word string) bool {
		return word == "const" || word == "volatile" || word == "__user" || strings.HasPrefix(word, "__attribute__")
	})
	parsed := common(words)
	if parsed == nil {
		parsed = t.Lookup(strings.Join(words, " "), "")
	}
	if parsed == nil {
		parsed = types.VoidType
	}
	for range strings.Count(text, "*") {
		parsed = types.PointerTo(parsed, types.AnySpace)
	}
	return parsed
}

var fixedNames = map[string]*types.Type{
	"void": types.VoidType, "bool": types.BoolType, "pid_t": types.Int32, "size_t": types.Uint64,
	"u8": types.Uint8, "u16": types.Uint16, "u32": types.Uint32, "u64": types.Uint64,
	"s8": types.Int8, "s16": types.Int16, "s32": types.Int32, "s64": types.Int64,
}

// common returns one of C's own integer types or of the kernel's fixed ones, or nil.
func common(words []string) *types.Type {
	size, signed := 4, true
	for _, word := range words {
		switch word {
		case "int", "signed":
		case "unsigned":
			signed = false
		case "char":
			size, signed = 1, signed && (len(words) > 1 || !processor.Host.Compiler.UnsignedChar)
		case "short":
			size = 2
		case "long":
			size = 8
		default:
			return fixedNames[strings.TrimPrefix(word, "__")]
		}
	}
	return types.Integer(size, signed)
}
