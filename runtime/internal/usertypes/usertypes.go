// Package usertypes gives a script what a traced program's debug information
// says: its types, its functions' parameters, and the addresses of its lines.
package usertypes

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"sonde/lang/types"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

// Binary is one ELF file's debug information. It is not safe for concurrent use.
type Binary struct {
	path  string
	debug *elffile.File
	// data is nil if there is no debug information.
	data      *debuginfo.Data
	converted map[debuginfo.Ref]*types.Type
}

// Open finds a file's debug information: in it, or in a separate file, which
// may be in one of folders. The file must stay open.
func Open(file *elffile.File, folders []string) *Binary {
	b := &Binary{path: file.Path, converted: map[debuginfo.Ref]*types.Type{}}
	search := elffile.DebugSearch{View: file.View, Folders: folders}
	described := file
	if file.Section(".debug_info") == nil {
		b.debug = file.DebugFile(search)
		described = b.debug
	}
	b.data = debuginfo.New(described, func() *elffile.File { return described.SharedDebugFile(search) })
	b.data.FindSplitFiles(file, search)
	return b
}

// Close closes the debug files.
func (b *Binary) Close() {
	b.data.Close()
	if b.debug != nil {
		b.debug.Close()
	}
}

var keywords = map[string]dwarf.Tag{
	"struct": dwarf.TagStructType, "union": dwarf.TagUnionType, "enum": dwarf.TagEnumerationType,
}

// Type returns the type called "struct x", "union x", "enum x" or a typedef's name, or nil.
func (b *Binary) Type(name string) *types.Type {
	key := debuginfo.Key{Tag: dwarf.TagTypedef, Name: name}
	if keyword, rest, ok := strings.Cut(name, " "); ok {
		key = debuginfo.Key{Tag: keywords[keyword], Name: rest}
	}
	return b.lookup(key)
}

// Enumerator returns the enum that has a value called name, or nil.
func (b *Binary) Enumerator(name string) *types.Type {
	return b.lookup(debuginfo.Key{Tag: dwarf.TagEnumerator, Name: name})
}

func (b *Binary) lookup(key debuginfo.Key) *types.Type {
	if b.data == nil {
		return nil
	}
	if e := b.data.Lookup(key); e != nil {
		return b.convert(e, 0)
	}
	return nil
}

// LineAddresses returns where a source line's statement starts, in each copy of
// its function. A column of zero matches any.
func (b *Binary) LineAddresses(file string, line, column int) ([]uint64, error) {
	if b.data == nil {
		return nil, b.errNoDebugInfo()
	}
	addresses, known := b.data.Statements(file, line, column)
	switch {
	case len(addresses) > 0:
		return addresses, nil
	case b.data.Err() != nil:
		return nil, b.data.Err()
	case !known:
		return nil, fmt.Errorf("no code in %s comes from %s", b.path, file)
	case column != 0:
		return nil, fmt.Errorf("no statement in %s starts at %s:%d:%d", b.path, file, line, column)
	}
	return nil, fmt.Errorf("no statement in %s starts at %s:%d", b.path, file, line)
}

func (b *Binary) errNoDebugInfo() error {
	return fmt.Errorf("%s has no debug information: build it with -g, or install its debug file", b.path)
}

// Declarations returns the parameters of the function at an address, as C or Go declares them.
func (b *Binary) Declarations(address uint64) []string {
	function, err := b.function(address)
	if err != nil {
		return nil
	}
	var texts []string
	for _, p := range parameters(function) {
		if inGo(function) {
			texts = append(texts, goDeclaration(p))
		} else {
			texts = append(texts, strings.TrimSpace(spell(p.Type())+" "+p.Name()))
		}
	}
	return texts
}

func (b *Binary) function(address uint64) (*debuginfo.Entry, error) {
	if b.data == nil {
		return nil, b.errNoDebugInfo()
	}
	if function, err := b.data.Function(address); function != nil || err != nil {
		return function, err
	}
	return nil, fmt.Errorf("the debug information of %s describes no function at %#x", b.path, address)
}

// parameters lists a function's parameters in the order of their declaration.
func parameters(function *debuginfo.Entry) []*debuginfo.Entry {
	own := childrenWith(function, dwarf.TagFormalParameter)
	if inGo(function) {
		return slices.DeleteFunc(own, isGoResult)
	}
	// The copy of a function that is also inlined may reorder or omit them. A
	// constructor's abstract form is no guide, since it lists hidden ones.
	if abstract := function.Follow(dwarf.AttrAbstractOrigin); abstract != nil && !abstract.Has(dwarf.AttrObjectPointer) {
		if declared := childrenWith(abstract, dwarf.TagFormalParameter); len(declared) >= len(own) {
			return declared
		}
	}
	return own
}

func childrenWith(e *debuginfo.Entry, tag dwarf.Tag) (children []*debuginfo.Entry) {
	for child := range e.Children() {
		if child.Tag == tag {
			children = append(children, child)
		}
	}
	return children
}
