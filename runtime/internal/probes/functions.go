package probes

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"sonde/bpf/ktypes"
	"sonde/lang/probe"
	"sonde/runtime/internal/tracefs"
)

// A kernelFunction's module is ktypes.Core for the kernel itself.
type kernelFunction struct{ name, module string }

// kernelFunctions are those that are safe to probe, in order of name.
type kernelFunctions struct {
	sorted []kernelFunction
	// exact is false if the kernel has no such list, and so every function is in this one.
	exact bool
}

func (s *Set) readFunctions() (*kernelFunctions, error) {
	if s.TraceableFunctions != "" {
		text, err := os.ReadFile(s.TraceableFunctions)
		if err != nil {
			return nil, fmt.Errorf("--traceable-functions: %v", err) //nolint:errorlint // A missing list is no missing probe.
		}
		return newFunctions(parseFunctions(string(text)), true), nil
	}
	if text, err := tracefs.ReadFile("available_filter_functions"); err == nil && text != "" {
		return newFunctions(parseFunctions(text), true), nil
	}
	var all []kernelFunction
	for symbol := range s.Symbols.All() {
		if symbol.IsFunction() && symbol.Module != "bpf" {
			all = append(all, kernelFunction{symbol.Name, cmp.Or(symbol.Module, ktypes.Core)})
		}
	}
	return newFunctions(all, false), nil
}

// parseFunctions reads lines of "name" or "name [module]".
func parseFunctions(text string) []kernelFunction {
	var functions []kernelFunction
	for line := range strings.Lines(text) {
		name, module, _ := strings.Cut(strings.TrimSpace(line), " ")
		functions = append(functions, kernelFunction{name, cmp.Or(strings.Trim(module, "[]"), ktypes.Core)})
	}
	return functions
}

func newFunctions(functions []kernelFunction, exact bool) *kernelFunctions {
	// These are padding before a function, and the remains of weak ones.
	functions = slices.DeleteFunc(functions, func(f kernelFunction) bool {
		return f.name == "" || strings.HasPrefix(f.name, "__pfx_") || strings.HasPrefix(f.name, "__ftrace_invalid_address__")
	})
	slices.SortFunc(functions, func(a, b kernelFunction) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.module, b.module))
	})
	return &kernelFunctions{slices.Compact(functions), exact}
}

// matching returns the functions that fit two patterns. An empty module stands for any.
func (k *kernelFunctions) matching(module, name string) []kernelFunction {
	prefix, _, _ := strings.Cut(name, "*")
	start, _ := slices.BinarySearchFunc(k.sorted, prefix, func(f kernelFunction, name string) int { return strings.Compare(f.name, name) })
	var found []kernelFunction
	for _, function := range k.sorted[start:] {
		if !strings.HasPrefix(function.name, prefix) {
			break
		}
		if probe.Match(name, function.name) && probe.Match(cmp.Or(module, "*"), function.module) {
			found = append(found, function)
		}
	}
	return found
}
