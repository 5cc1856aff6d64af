// Package kerneltypes presents the kernel's BTF as types of the language.
package kerneltypes

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"sonde/bpf/ktypes"
	"sonde/lang/types"
)

// Types converts each kernel type once, and a struct's members only when they are asked for.
// It is not safe for concurrent use.
type Types struct {
	*ktypes.Kernel
	converted   map[btf.Type]*types.Type
	enumerators map[ktypes.Spec]map[string]*btf.Enum
}

// New returns the types of a kernel.
func New(kernel *ktypes.Kernel) *Types {
	return &Types{kernel, map[btf.Type]*types.Type{}, map[ktypes.Spec]map[string]*btf.Enum{}}
}

// specs yields the types of the kernel, then of the preferred module, then of the others.
func (t *Types) specs(preferred string) iter.Seq2[string, ktypes.Spec] {
	return func(yield func(string, ktypes.Spec) bool) {
		core, err := t.Spec()
		if err != nil || !yield(ktypes.Core, core) {
			return
		}
		modules := ktypes.Modules()
		if i := slices.Index(modules, preferred); i > 0 {
			modules[0], modules[i] = modules[i], modules[0]
		}
		for _, module := range modules {
			if spec, err := t.Module(module); err == nil && !yield(module, spec) {
				return
			}
		}
	}
}

// Lookup returns the type called "struct x", "union x", "enum x" or a typedef's name, or nil.
// Where modules differ, the given one wins.
func (t *Types) Lookup(name, module string) *types.Type {
	bare := name[strings.LastIndexByte(name, ' ')+1:]
	for _, spec := range t.specs(module) {
		candidates, _ := spec.AnyTypesByName(bare) // The error is that there are none.
		for _, candidate := range candidates {
			if definedName(candidate) == name {
				return t.Convert(candidate)
			}
		}
	}
	return nil
}

// definedName returns the name by which C refers to a type that is defined, or else "".
func definedName(t btf.Type) string {
	switch t.(type) {
	case *btf.Struct:
		return "struct " + t.TypeName()
	case *btf.Union:
		return "union " + t.TypeName()
	case *btf.Enum:
		return "enum " + t.TypeName()
	case *btf.Typedef:
		return t.TypeName()
	}
	return ""
}

// Enumerator returns the enum that has a value of that name, or nil.
func (t *Types) Enumerator(name, module string) *types.Type {
	for _, spec := range t.specs(module) {
		if t.enumerators[spec] == nil {
			t.enumerators[spec] = indexEnumerators(spec)
		}
		if enum := t.enumerators[spec][name]; enum != nil {
			return t.Convert(enum)
		}
	}
	return nil
}

func indexEnumerators(spec ktypes.Spec) map[string]*btf.Enum {
	index := map[string]*btf.Enum{}
	for candidate, err := range spec.All() {
		if enum, ok := candidate.(*btf.Enum); ok && err == nil {
			for _, value := range enum.Values {
				index[value.Name] = cmp.Or(index[value.Name], enum)
			}
		}
	}
	return index
}

// Function returns the prototype of a function of a module or of ktypes.Core, or nil.
func (t *Types) Function(module, name string) *btf.FuncProto {
	spec, err := t.Module(module)
	if err != nil {
		return nil
	}
	function, err := ktypes.First[*btf.Func](spec, name)
	if err != nil {
		return nil
	}
	prototype, _ := function.Type.(*btf.FuncProto)
	return prototype
}

// Variable returns the type of a variable, or nil. BTF has only the per-CPU ones.
func (t *Types) Variable(name string) *types.Type {
	for _, spec := range t.specs("") {
		if variable, err := ktypes.First[*btf.Var](spec, name); err == nil {
			return t.Convert(variable.Type)
		}
	}
	return nil
}

// IsVoid reports whether t is C's void, which also stands for the ... of a variadic function.
func IsVoid(t btf.Type) bool {
	_, void := t.(*btf.Void)
	return void
}
