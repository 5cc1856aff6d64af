package probes

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

// cppGroup marks a name as demangled C++.
const cppGroup = "cpp"

// functionsIn returns the functions that a point names, in order of name.
func functionsIn(binary *Binary, point probe.AttachPoint) (symbols []elffile.Symbol, err error) {
	prefix, _, hasStar := strings.Cut(point.Name, "*")
	switch {
	case point.Group == cppGroup:
		symbols, err = binary.withPrefix("")
	case hasStar:
		symbols, err = binary.withPrefix(prefix)
	default:
		symbols, err = binary.lookup(point.Name)
	}
	symbols = slices.DeleteFunc(symbols, func(symbol elffile.Symbol) bool {
		// Hand-written assembly may leave a function without a type.
		isCode := symbol.IsFunction() || !hasStar && symbol.Type == elf.STT_NOTYPE
		return !isCode || !namesSymbol(point, symbol.Name)
	})
	if point.Group == "" && err == nil && !strings.HasPrefix(point.Name, "_Z") && (len(symbols) == 0 && hasStar || strings.Contains(point.Name, "::")) {
		var more []elffile.Symbol
		more, err = rustFunctionsIn(binary, point.Name)
		symbols = append(symbols, more...)
	}
	symbols = binary.Go().PastAdapters(symbols)
	// An old version of a function often calls the current one, and each call must count once.
	current := map[string]bool{}
	for _, symbol := range symbols {
		current[symbol.Name] = current[symbol.Name] || !symbol.Old
	}
	symbols = slices.DeleteFunc(symbols, func(symbol elffile.Symbol) bool { return symbol.Old && current[symbol.Name] })
	slices.SortFunc(symbols, func(a, b elffile.Symbol) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	seen := map[elffile.Symbol]bool{}
	return slices.DeleteFunc(symbols, func(symbol elffile.Symbol) bool {
		key := elffile.Symbol{Name: symbol.Name, Address: symbol.Address}
		if point.Group == cppGroup { // A constructor has two symbols that read the same, often for one piece of code.
			key.Name = elffile.Demangle(symbol.Name)
		}
		again := seen[key]
		seen[key] = true
		return again
	}), err
}

// rustFunctionsIn returns those whose paths fit a pattern, with or without their generic arguments. Each has its path for its name.
func rustFunctionsIn(binary *Binary, pattern string) (found []elffile.Symbol, err error) {
	// A symbol has each word of its path, which spares demangling most.
	words := strings.FieldsFunc(pattern, func(r rune) bool {
		return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) || r > unicode.MaxASCII
	})
	if words = words[max(len(words)-1, 0):]; strings.HasSuffix(pattern, ">") || strings.HasSuffix(pattern, "}") {
		words = nil
	}
	for _, prefix := range []string{"_ZN", "_R"} {
		symbols, failure := binary.withPrefix(prefix)
		err = cmp.Or(err, failure)
		for _, symbol := range symbols {
			if !symbol.IsFunction() || len(words) > 0 && !strings.Contains(symbol.Name, words[0]) {
				continue
			}
			if path, isRust := elffile.RustPath(symbol.Name); isRust && (probe.Match(pattern, path) || probe.Match(pattern, elffile.WithoutGenerics(path))) {
				symbol.Name = path
				found = append(found, symbol)
			}
		}
	}
	return found, err
}

func namesSymbol(point probe.AttachPoint, name string) bool {
	if probe.Match(point.Name, name) {
		return true
	}
	if point.Group != cppGroup || !strings.HasPrefix(name, "_Z") {
		return false
	}
	// A copy or a part of a function keeps its suffix, such as ".cold".
	mangled, _, _ := strings.Cut(name, ".")
	suffix := name[len(mangled):]
	matches := func(demangled string) bool {
		if strings.Contains(point.Name, ownStar) {
			demangled = strings.ReplaceAll(demangled, "*", ownStar)
		}
		return probe.Match(point.Name, demangled+suffix)
	}
	return strings.Contains(point.Name, "(") && matches(elffile.Demangle(mangled)) || matches(elffile.DemangleBare(mangled))
}

// functionAt goes by the symbols, and in a stripped file by the unwind rules.
func functionAt(binary *Binary, address uint64) (elffile.Symbol, error) {
	symbols, err := binary.withPrefix("")
	if i := slices.IndexFunc(symbols, func(s elffile.Symbol) bool { return s.IsFunction() && address-s.Address < s.Size }); i >= 0 {
		return symbols[i], nil
	}
	if symbol, ok := code.FunctionAt(binary.Rules(), address); ok {
		symbol.Name = fmt.Sprintf("%#x", symbol.Address)
		return symbol, nil
	}
	return elffile.Symbol{}, cmp.Or(err, fmt.Errorf("address %#x is in no known function, so it may be inside an instruction; --unsafe probes it all the same", address))
}
