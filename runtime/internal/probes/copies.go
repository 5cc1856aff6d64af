package probes

import (
	"strings"

	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/usertypes"
)

// warnOfCopies is for a point that names its function in full.
func (u uprobe) warnOfCopies(binary *Binary, point probe.AttachPoint) {
	prefix := point.Name + "."
	if point.Group == cppGroup {
		prefix = ""
	}
	symbols, _ := binary.Symbols(prefix) // The look-up before this has reported any error.
	if binary.Section(".symtab") == nil && binary.Debug() != nil {
		symbols, _ = binary.Debug().Symbols(prefix)
	}
	for _, symbol := range symbols {
		original, _, _ := strings.Cut(symbol.Name, ".")
		if !usertypes.IsCopy(symbol.Name) || !namesSymbol(point, original) {
			continue
		}
		copies := probe.AttachPoint{Kind: point.Kind, Path: point.Path, Name: original + ".*"}
		u.warnOnce("copies "+binary.Name+":"+original,
			diag.Warnf(point.Span, "The compiler made copies of %s, such as %s, and this probe misses their calls", point.Name, symbol.Name).
				Hintf("add %s; a copy may lack some arguments, and has the others in other registers", copies))
	}
}
