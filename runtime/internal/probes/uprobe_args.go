package probes

import (
	"slices"

	"sonde/lang/probe"
	"sonde/usym/elffile"
)

func (uprobe) signature(target probe.Target) (probe.Signature, error) {
	binary := BinaryOf(target)
	if target.Convention == probe.C {
		return binary.Types().Signature(placeInSource(target), binary.Rules())
	}
	return binary.goSignature(target)
}

// declarations has the locals of a place within a function, and the results of a return.
func (u uprobe) declarations(target probe.Target) ([]string, error) {
	described, place := BinaryOf(target).Types(), placeInSource(target)
	texts := described.Declarations(place)
	if u.onReturn {
		return slices.Concat(texts, described.GoResultDeclarations(target.Address, "results.")), nil
	}
	if target.Inlined == 0 && (target.Source != "" || described.Entry(target.Address) != target.Address) {
		return slices.Concat(texts, described.LocalDeclarations(place, "locals."), described.GlobalDeclarations(target.Address, "globals.")), nil
	}
	return texts, nil
}

// Locals returns the variables that are in scope at a uprobe, other than the parameters.
func (s *Set) Locals(target probe.Target) (probe.Signature, error) {
	return BinaryOf(target).Types().Locals(placeInSource(target), BinaryOf(target).Rules())
}

// Whereabouts says where else in a uprobe's function a parameter or a local can be read.
func (s *Set) Whereabouts(name string, target probe.Target) string {
	return BinaryOf(target).Types().Whereabouts(name, placeInSource(target), BinaryOf(target).Rules())
}

// Entries returns the targets of a uprobe on the function in which a user probe lies.
func (s *Set) Entries(target probe.Target) ([]probe.Target, error) {
	binary, point := BinaryOf(target), target.AttachPoint
	start, end, err := binary.Types().Function(target.Address)
	if err != nil {
		return nil, err
	}
	point.Kind = probe.Uprobe
	entries, err := uprobe{Set: s}.expandEnd(binary, point, elffile.Symbol{Name: target.Name, Address: start, Size: end - start})
	for i := range entries {
		detail := siteOf(entries[i])
		detail.fromWildcard = siteOf(target).fromWildcard
		entries[i].Detail, entries[i].Breakpoint.Extra = detail, true
		makeSafe(&entries[i])
	}
	return entries, err
}
