package usertypes

import (
	"debug/dwarf"
	"fmt"
	"path"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/usym/cfi"
	"sonde/usym/debuginfo"
)

// Locals is Signature for the other variables that are in scope.
func (b *Binary) Locals(point Place, rules *cfi.Table) (probe.Signature, error) {
	s, err := b.sceneOf(point, rules)
	if err != nil {
		return probe.Signature{}, err
	}
	locals := probe.Signature{CallID: s.callID()}
	for _, e := range localsAt(s.scope, s.at.Address, point.Line) {
		locals.Args = append(locals.Args, s.local(e))
	}
	return locals, nil
}

// localName drops the mark of a variable that Go has moved to the heap.
func localName(e *debuginfo.Entry) string { return strings.TrimPrefix(e.Name(), "&") }

// localsAt leaves out those that an inner one hides. line is 0 if it is not known.
func localsAt(scope *debuginfo.Entry, address uint64, line int) (visible []*debuginfo.Entry) {
	all := scope.Locals(address)
	if inGo(scope) {
		all = append(goResults(scope), all...)
	}
	for _, e := range all {
		name := localName(e)
		if !isNamed(name) || name[0] == '.' || number(e.Origin(dwarf.AttrArtificial), dwarf.AttrArtificial) != 0 {
			continue
		}
		switch hidden := slices.IndexFunc(visible, func(other *debuginfo.Entry) bool { return localName(other) == name }); {
		case hidden < 0:
			visible = append(visible, e)
		case line == 0 || number(e.Origin(dwarf.AttrDeclLine), dwarf.AttrDeclLine) < line: // A block's range starts before its declarations.
			visible[hidden] = e
		}
	}
	return visible
}

func (b *Binary) variable(e *debuginfo.Entry) parameter {
	size := b.convert(e.Type(), 0).Size
	return parameter{Entry: e, of: underlying(e.Type()), size: size, declaredSize: size, isLocal: true}
}

func (s scene) local(e *debuginfo.Entry) probe.Arg {
	v := s.variable(e)
	v.inlined = s.scope.Tag == dwarf.TagInlinedSubroutine
	place := s.placeAt(v, s.at)
	if e.Name() != localName(e) && v.of != nil {
		pointer := slices.DeleteFunc(place, func(p debuginfo.Piece) bool { return p.Size != word })
		v.of, place = underlying(v.of.Type()), nil
		if v.size = s.convert(v.of, 0).Size; len(pointer) == 1 {
			place = []debuginfo.Piece{{Size: v.size, Term: valueOf(pointer[0]), InMemory: true}}
		}
	}
	arg := s.argument(v, place, s.at.Address)
	arg.Name = localName(e)
	return arg
}

// LocalDeclarations is Declarations for what Locals has.
func (b *Binary) LocalDeclarations(point Place, prefix string) (texts []string) {
	function, _ := b.function(point.Address)
	if function == nil {
		return nil
	}
	if scope, at := b.scopeOf(point, function); scope != nil {
		for _, e := range localsAt(scope, at.Address, point.Line) {
			texts = append(texts, declaration(e, prefix+localName(e)))
		}
	}
	return texts
}

// maxLines bounds the search of Whereabouts.
const maxLines = 2000

// Whereabouts says at which lines around a place a parameter or a local can be read. It returns "" if the function has none of that name.
func (b *Binary) Whereabouts(name string, point Place, rules *cfi.Table) string {
	s, err := b.sceneOf(point, rules)
	if err != nil {
		return ""
	}
	var runs [][2]int
	var file string
	exists, previous, lines := false, false, s.scope.Lines()
	given := b.describe(s.scope)
	for _, line := range lines[:min(len(lines), maxLines)] {
		var arg probe.Arg
		s.at = line.Point
		locals := localsAt(s.scope, line.Address, line.Number)
		if i := slices.IndexFunc(locals, func(e *debuginfo.Entry) bool { return localName(e) == name }); i >= 0 {
			arg = s.local(locals[i])
		} else if i := slices.IndexFunc(given, func(p parameter) bool { return p.Name() == name }); i >= 0 {
			arg = b.argument(given[i], given[i].asPassed(s.placeAt(given[i], s.at)), line.Address)
		}
		isThere := arg.Name != "" && (arg.Err == nil || len(arg.Pieces) > 0) && line.Address != point.Address
		if isThere && previous {
			runs[len(runs)-1][1] = line.Number
		} else if isThere {
			runs = append(runs, [2]int{line.Number, line.Number})
		}
		exists, previous, file = exists || arg.Name != "", isThere, path.Base(line.File)
	}
	return describeRuns(name, file, runs, exists)
}

func describeRuns(name, file string, runs [][2]int, exists bool) string {
	const most = 5
	var texts []string
	for _, run := range runs[:min(len(runs), most)] {
		if texts = append(texts, fmt.Sprint(run[0])); run[1] > run[0] {
			texts[len(texts)-1] += fmt.Sprint(" to ", run[1])
		}
	}
	switch {
	case len(texts) > 0:
		return fmt.Sprintf("%s can be read at %s:%s", name, file, strings.Join(texts, ", "))
	case exists:
		return fmt.Sprintf("%s can be read at no other line either; a build without optimisation keeps it", name)
	}
	return ""
}
