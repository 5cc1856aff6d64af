// Package usertypes gives a script what a traced program's debug information
// says: its types, its functions' parameters, and the addresses of its lines.
package usertypes

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/arch"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/pclntab"
)

// Binary is one ELF file's debug information. It is not safe for concurrent use.
type Binary struct {
	path        string
	file, debug *elffile.File
	// data is nil if there is no debug information.
	data *debuginfo.Data
	// abi is nil for a processor that sonde has no description of.
	abi *abi

	converted  map[debuginfo.Ref]*types.Type
	copyings   map[debuginfo.Ref]copying
	alignments map[debuginfo.Ref]int
	lanes      map[debuginfo.Ref]lanes
	// functions has the symbols of all functions by their addresses, or is nil. sought counts the questions about them.
	functions map[uint64][]elffile.Symbol
	sought    int
}

// A Place is where a probe is in the file.
type Place struct {
	probe.AttachPoint
	// Statement is that of a source line or of an inlined call, and nil for any other place.
	Statement *debuginfo.Statement
}

// Open finds a file's debug information: in it, or in a separate file, which
// may be in one of folders. The file must stay open.
func Open(file *elffile.File, folders []string) *Binary {
	b := &Binary{
		path: file.Path, file: file, abi: abis[file.Machine], converted: map[debuginfo.Ref]*types.Type{}, copyings: map[debuginfo.Ref]copying{},
		alignments: map[debuginfo.Ref]int{}, lanes: map[debuginfo.Ref]lanes{},
	}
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

// Statements returns where a source line's statement starts, in each copy of
// its function. A column of zero matches any.
func (b *Binary) Statements(file string, line, column int) ([]debuginfo.Statement, error) {
	if b.data == nil {
		return nil, b.errNoDebugInfo()
	}
	statements, known := b.data.Statements(file, line, column)
	switch {
	case len(statements) > 0:
		return statements, nil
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
	if pclntab.BuiltByGo(b.file) {
		return fmt.Errorf("%s has no debug information: build it without -ldflags='-s -w', or read arg0, arg1 and so on in a uprobe", b.path)
	}
	return fmt.Errorf("%s has no debug information: build it with -g, or install its debug file", b.path)
}

// Declarations returns the parameters that Signature has, as C or Go declares them.
func (b *Binary) Declarations(point Place) []string {
	function, _ := b.function(point.Address)
	if function != nil {
		function, _ = b.scopeOf(point, function)
	}
	if function == nil {
		return nil
	}
	var texts []string
	for _, p := range parameters(function) {
		texts = append(texts, declaration(p, p.Name()))
	}
	return texts
}

// declaration spells a variable under a name, as its language would.
func declaration(variable *debuginfo.Entry, name string) string {
	switch of := variable.Type(); {
	case inGo(variable):
		return goDeclaration(variable, name)
	case number(variable.Unit(), dwarf.AttrLanguage) == languageRust && of != nil:
		return name + ": " + of.Name()
	default:
		return strings.TrimSpace(spell(of) + " " + name)
	}
}

// Function returns the range of the function that holds an address, without any cold part.
func (b *Binary) Function(address uint64) (start, end uint64, err error) {
	function, err := b.function(address)
	if err == nil {
		start, end = function.Code()
	}
	return start, end, err
}

// Instances returns the copies of the functions that are wanted, from the units in the first limit bytes of the debug information.
func (b *Binary) Instances(wanted func(*debuginfo.Entry) bool, limit uint64) (found []debuginfo.Instance, isAll bool, err error) {
	if b.data == nil {
		return nil, false, b.errNoDebugInfo()
	}
	found, isAll = b.data.Instances(wanted, limit)
	return found, isAll, nil
}

func (b *Binary) function(address uint64) (*debuginfo.Entry, error) {
	if b.data == nil {
		return nil, b.errNoDebugInfo()
	}
	if b.abi == nil {
		return nil, fmt.Errorf("%s is for %s, and sonde traces programs for %s", b.path, b.file.Machine, arch.Host.Machine)
	}
	if function, err := b.data.Function(address); function != nil || err != nil {
		return function, err
	}
	return nil, fmt.Errorf("the debug information of %s describes no function at %#x", b.path, address)
}

// parameters lists those of a function or an inlined call, in the order of their declaration.
func parameters(function *debuginfo.Entry) []*debuginfo.Entry {
	own := ownParameters(function)
	if inGo(function) && function.Tag == dwarf.TagSubprogram {
		return slices.DeleteFunc(own, isGoResult)
	}
	// The copy of a function that is also inlined may reorder or omit them.
	abstract := function.Abstract()
	if abstract == function {
		return own
	}
	instances := map[debuginfo.Ref]*debuginfo.Entry{}
	for _, p := range own {
		instances[p.Abstract().Ref()] = p
	}
	var all []*debuginfo.Entry
	for _, declared := range ownParameters(abstract) {
		switch instance := instances[declared.Ref()]; {
		case isGoResult(declared) && inGo(function):
		case instance != nil:
			all = append(all, instance)
		case declared.Name() != "__in_chrg" && declared.Name() != "__vtt_parm": // Only some forms of a constructor take these.
			all = append(all, declared)
		}
	}
	return all
}

func ownParameters(function *debuginfo.Entry) (all []*debuginfo.Entry) {
	const tagGNUParameterPack = 0x4108
	for child := range function.Children() {
		switch child.Tag {
		case dwarf.TagFormalParameter:
			all = append(all, child)
		case tagGNUParameterPack:
			all = append(all, childrenWith(child, dwarf.TagFormalParameter)...)
		}
	}
	return all
}

func childrenWith(e *debuginfo.Entry, tag dwarf.Tag) (children []*debuginfo.Entry) {
	for child := range e.Children() {
		if child.Tag == tag {
			children = append(children, child)
		}
	}
	return children
}
