// Package all lists the runtimes.
package all

import (
	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/runtime/internal/runtimes/dotnet"
	"sonde/runtime/internal/runtimes/golang"
	"sonde/runtime/internal/runtimes/hotspot"
	"sonde/runtime/internal/runtimes/lua"
	"sonde/runtime/internal/runtimes/perl"
	"sonde/runtime/internal/runtimes/php"
	"sonde/runtime/internal/runtimes/python"
	"sonde/runtime/internal/runtimes/ruby"
	"sonde/runtime/internal/runtimes/v8"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/store"
)

// Runtimes has at most walker.MaxRuntimes-1 entries.
var Runtimes = []*runtimes.Runtime{
	golang.Runtime,
	python.Runtime,
	ruby.Runtime,
	v8.Runtime,
	php.Runtime,
	perl.Runtime,
	hotspot.Runtime,
	lua.Runtime,
	lua.JIT,
	dotnet.Runtime,
}

// Number returns what the kernel calls the runtime at an index of the list.
func Number(index int) walker.Runtime { return walker.Runtime(index + 1) }

// RulesAndNumber returns the rules that any runtime keeps in a file, and which one that is. Without one it returns nil.
func RulesAndNumber(file *elffile.File) (cfi.Source, walker.Runtime) {
	for i, runtime := range Runtimes {
		if runtime.Rules == nil {
			continue
		}
		if source := runtime.Rules(file); source != nil {
			return source, Number(i)
		}
	}
	return nil, 0
}

// Rules is a cfi.OpenSource.
func Rules(file *elffile.File) cfi.Source {
	source, _ := RulesAndNumber(file)
	return source
}

// Names returns the names that any runtime keeps in a file, or nil.
func Names(file *elffile.File) store.Namer {
	for _, runtime := range Runtimes {
		if runtime.Names == nil {
			continue
		}
		if names := runtime.Names(file); names != nil {
			return names
		}
	}
	return nil
}
