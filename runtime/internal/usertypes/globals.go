package usertypes

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

// Global returns a variable that is on no stack, and whether there is one. The name may have any number of the
// last parts of its path. Its address counts from near, and a function there has the first choice of names.
func (b *Binary) Global(name string, near uint64) (probe.Arg, bool, error) {
	if b.data == nil || b.abi == nil {
		return probe.Arg{}, false, nil
	}
	function, _ := b.data.Function(near) // Without one, no variable is preferred.
	var found []*debuginfo.Entry
	if function != nil && !inGo(function) { // That spares reading every unit.
		for e := range function.Statics() {
			if e.Name() == name && e.Path() == name && (b.staticPlace(e) != nil || !e.Has(dwarf.AttrExternal)) {
				found = append(found, e.Ref().Entry())
			}
		}
	}
	if found == nil {
		found = bestNamed(b.data.Statics(debuginfo.LastName(name)), name, function)
	}
	var args []probe.Arg
	var paths []string
	for _, e := range found {
		arg := b.static(e, near)
		if isPlaced := func(e *debuginfo.Entry) bool { return b.staticPlace(e) != nil }; !isPlaced(e) && slices.ContainsFunc(found, isPlaced) {
			continue
		}
		if arg.Name = name; !slices.ContainsFunc(args, func(other probe.Arg) bool { return fmt.Sprint(other.Location) == fmt.Sprint(arg.Location) }) {
			args, paths = append(args, arg), append(paths, e.Path()+" in "+e.Unit().Name())
		}
	}
	switch len(args) {
	case 0:
		return probe.Arg{}, false, nil
	case 1:
		return args[0], true, nil
	}
	return probe.Arg{}, true, fmt.Errorf("%s has %d variables called %s, such as %s and %s; give more of the name, or probe a function beside it", b.path, len(args), name, paths[0], paths[1])
}

// bestNamed returns those of the variables that a name fits best, as seen from a function, which may be nil.
func bestNamed(variables []*debuginfo.Entry, name string, function *debuginfo.Entry) (best []*debuginfo.Entry) {
	dotted := func(path string) string { return strings.ReplaceAll(path, "::", ".") }
	name, from := dotted(name), ""
	if function != nil {
		from = dotted(function.Path())
	}
	highest := 0
	for _, e := range variables {
		around, fits := strings.CutSuffix(dotted(e.Path()), name)
		if !fits || around != "" && !strings.HasSuffix(around, ".") && !strings.HasSuffix(around, "/") {
			continue
		}
		rank := 1
		switch {
		case around != "" && strings.HasPrefix(from+".", around):
			rank = 4 + len(around)
		case around == "" && e.Origin(dwarf.AttrExternal).Has(dwarf.AttrExternal):
			rank = 3
		case around == "", around == "main.":
			rank = 2
		}
		if rank > highest {
			best, highest = nil, rank
		}
		if rank == highest {
			best = append(best, e)
		}
	}
	return best
}

// staticPlace goes by the symbol for a thread-local variable without a location, as compilers for arm64 leave them.
func (b *Binary) staticPlace(e *debuginfo.Entry) []debuginfo.Piece {
	size := b.variable(e).size
	if place := e.LocationAt(debuginfo.Point{}, size).Pieces; place != nil {
		return place
	}
	if found := b.symbolsNamed((*elffile.File).ThreadLocals, e.Symbol()); len(found) == 1 {
		return []debuginfo.Piece{{Size: size, InMemory: true, Term: debuginfo.Term{Op: debuginfo.ThreadLocal, N: int64(found[0].Address)}}}
	}
	return nil
}

func (b *Binary) static(e *debuginfo.Entry, near uint64) probe.Arg {
	v, place := b.variable(e), b.staticPlace(e)
	// A program may have its own copy of a library's variable, which the library then uses too.
	if len(place) == 1 && place[0].InMemory && place[0].Term.Op == debuginfo.FileAddress && !b.file.IsProgram() {
		if slot := code.NewStubs(b.file).SlotOf(uint64(place[0].Term.N)); slot != 0 {
			place[0].Term = debuginfo.Term{Op: debuginfo.FileAddress, N: int64(slot)}.Loaded(word)
		}
	}
	return b.argument(v, place, near)
}

// GlobalNames lists the last names of the variables that Global finds.
func (b *Binary) GlobalNames() []string {
	if b.data == nil {
		return nil
	}
	return b.data.StaticNames()
}

// GlobalDeclarations spells the variables of the unit that holds an address, or in Go of the function's package.
func (b *Binary) GlobalDeclarations(address uint64, prefix string) (texts []string) {
	function, _ := b.function(address)
	if function == nil {
		return nil
	}
	for e := range function.Statics() {
		name := debuginfo.LastName(e.Name())
		if name == "" || name[0] == '_' || strings.ContainsAny(e.Name(), "<{") || strings.Contains(e.Name(), "..") || strings.HasPrefix(e.Path(), "std::") || !e.Has(dwarf.AttrLocation) {
			continue // It is the compiler's or the library's.
		}
		texts = append(texts, declaration(e, prefix+name))
	}
	return texts
}
