package elffile

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxMangled and maxDemangledBits bound the work: back references let a
	// short name stand for an exponentially long one.
	maxMangled       = 8192
	maxDemangledBits = 14
)

// Demangle returns a C++ or Rust symbol in its source form, and any other name unchanged.
func Demangle(name string) string { return demangleWith(name) }

// DemangleBare is Demangle without the parameters and return type.
func DemangleBare(name string) string { return demangleWith(name, demangle.NoParams) }

// DemangleType takes the name in a std::type_info, which starts with a star if the type is local to a file.
func DemangleType(name string) string {
	if text, ok := strings.CutPrefix(Demangle("_ZTS"+strings.TrimPrefix(name, "*")), "typeinfo name for "); ok {
		return text
	}
	return name
}

func demangleWith(name string, options ...demangle.Option) (text string) {
	if len(name) > maxMangled || !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	// The library passes on panics that are not its own way of reporting an error.
	defer func() {
		if recover() != nil {
			text = name
		}
	}()
	if function, ok := strings.CutSuffix(name, "@plt"); ok {
		return demangleWith(function, options...) + "@plt"
	}
	return demangle.Filter(name, append(options, demangle.MaxLength(maxDemangledBits))...)
}

// RustPath returns the path of a Rust function as its source has it, from a symbol in either mangling.
func RustPath(symbol string) (path string, isRust bool) {
	symbol, _, _ = strings.Cut(symbol, ".llvm.")
	const hash = len("17h0123456789abcdefE")
	isLegacy := strings.HasPrefix(symbol, "_ZN") && len(symbol) > hash && strings.HasPrefix(symbol[len(symbol)-hash:], "17h") && strings.HasSuffix(symbol, "E")
	if !isLegacy && !strings.HasPrefix(symbol, "_R") {
		return "", false
	}
	if path = Demangle(symbol); path == symbol {
		return "", false
	}
	// The newer mangling has a method's own type in brackets, as both have one with a trait.
	if end := closingBracket(path); path[0] == '<' && end > 0 && !strings.Contains(WithoutGenerics(path[1:end]), " as ") {
		path = path[1:end] + path[end+1:]
	}
	return path, true
}

// closingBracket returns the index of the > that matches the < at the start of text, or -1.
func closingBracket(text string) int {
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == '<':
			depth++
		case text[i] == '>' && (i == 0 || text[i-1] != '-'):
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// WithoutGenerics drops the arguments of templates and generics from a path.
func WithoutGenerics(path string) string {
	for at := 1; at < len(path); at++ {
		if path[at] != '<' || strings.HasSuffix(strings.TrimRight(path[:at], "<"), "operator") || strings.HasPrefix(path[at:], "<impl ") {
			continue
		}
		if end := closingBracket(path[at:]); end > 0 {
			before := strings.TrimSuffix(path[:at], "::")
			path, at = before+path[at+end+1:], len(before)-1
		}
	}
	return path
}
