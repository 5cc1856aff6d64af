package loader

import (
	"fmt"
	"iter"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// splitFunctions yields each function of a compiled program, by name.
func splitFunctions(program asm.Instructions) iter.Seq2[string, asm.Instructions] {
	return func(yield func(string, asm.Instructions) bool) {
		start := 0
		for end := 1; end <= len(program); end++ {
			if end < len(program) && btf.FuncMetadata(&program[end]) == nil {
				continue
			}
			if !yield(program[start].Symbol(), program[start:end]) {
				return
			}
			start = end
		}
	}
}

// link prefers the replacements to the library's functions of their names.
func (l *Loader) link(main asm.Instructions, replacements Functions) (asm.Instructions, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	linked := slices.Clone(main)
	starts := map[string]int{}
	for i := range linked {
		if name := linked[i].Symbol(); name != "" {
			starts[name] = i
		}
	}
	describeFunction(&linked[0], "sonde_probe")
	// The loop also visits the functions that it appends.
	for i := 0; i < len(linked); i++ {
		if !linked[i].IsFunctionReference() {
			continue
		}
		name := linked[i].Reference()
		if _, found := starts[name]; !found {
			body, replaced := replacements[name]
			if !replaced {
				body = l.functions[name]
			}
			if body == nil {
				return nil, fmt.Errorf("no library function %s", name)
			}
			starts[name] = len(linked)
			linked = append(linked, body...)
		}
		describeFunction(&linked[starts[name]], "sonde_body")
	}
	return linked, nil
}

var (
	long            = &btf.Int{Name: "long", Size: 8, Encoding: btf.Signed}
	staticPrototype = &btf.FuncProto{Return: long}
)

// StartGlobal makes an instruction the first of a global function that takes and returns numbers.
func StartGlobal(first asm.Instruction, params int) asm.Instruction {
	prototype := &btf.FuncProto{Return: long}
	for i := range params {
		prototype.Params = append(prototype.Params, btf.FuncParam{Name: fmt.Sprint("arg", i), Type: long})
	}
	return btf.WithFuncMetadata(first, &btf.Func{Name: "sonde_loop", Type: prototype, Linkage: btf.GlobalFunc})
}

// describeFunction gives a function's first instruction a type and a source line if it
// lacks them. The kernel wants them on every function of a program or on none.
func describeFunction(first *asm.Instruction, name string) {
	if btf.FuncMetadata(first) == nil {
		*first = btf.WithFuncMetadata(*first, &btf.Func{Name: name, Type: staticPrototype, Linkage: btf.StaticFunc})
	}
	if first.Source() == nil {
		*first = first.WithSource(asm.Comment(name))
	}
}
