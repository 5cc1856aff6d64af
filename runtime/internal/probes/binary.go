package probes

import (
	"slices"

	"sonde/runtime/internal/usertypes"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

// A Binary is a program or library that has probes in it.
type Binary struct {
	*elffile.File
	// Name is how its targets spell it.
	Name string
	// Debug returns the separate file that has its debug information, or nil.
	Debug func() *elffile.File
	// Types returns what its debug information says of its types, functions and lines.
	Types func() *usertypes.Binary
	// Go returns its Go code, or nil.
	Go func() *code.Go
	// Rules returns its unwind rules.
	Rules func() *cfi.Table
	// Code returns the decoder of its functions.
	Code func() *code.Decoder
}

// Symbol returns a symbol of the file or of its debug file.
func (b *Binary) Symbol(name string) (elffile.Symbol, error) {
	symbols, err := b.lookup(name)
	if err != nil {
		return elffile.Symbol{}, err
	}
	if len(symbols) == 0 {
		return elffile.Symbol{}, missingf("%s has no symbol %s", b.Name, name)
	}
	return symbols[0], nil
}

func (b *Binary) lookup(name string) ([]elffile.Symbol, error) {
	symbols, err := b.Lookup(name)
	if len(symbols) == 0 && b.Debug() != nil {
		symbols, err = b.Debug().Lookup(name)
	}
	if len(symbols) == 0 {
		symbols = slices.DeleteFunc(b.Go().Functions(name), func(s elffile.Symbol) bool { return s.Name != name })
	}
	return symbols, err
}

// withPrefix returns the symbols of the file and of its debug file, so some may be there twice.
func (b *Binary) withPrefix(prefix string) ([]elffile.Symbol, error) {
	symbols, err := b.Symbols(prefix)
	if b.Section(".symtab") == nil {
		symbols = append(symbols, b.Go().Functions(prefix)...)
	}
	if err != nil || b.Debug() == nil {
		return symbols, err
	}
	more, err := b.Debug().Symbols(prefix)
	return append(symbols, more...), err
}
