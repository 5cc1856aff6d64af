package probes

import (
	"fmt"
	"io/fs"
	"strings"

	"sonde/bpf/features"
	"sonde/lang/diag"
	"sonde/lang/probe"
)

// A missingError says why an attach point has no target.
type missingError string

func missingf(format string, args ...any) error { return missingError(fmt.Sprintf(format, args...)) }

func (m missingError) Error() string { return string(m) }

func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// unsupported reports a probe type that the kernel was built without.
func unsupported(kind probe.Kind, option, instead string) error {
	return missingf("this kernel has no %s probes (%s); use %s instead", kind, option, instead)
}

// substitutes names what can stand in for a probe on a kernel function: the other kinds only if the kernel has them.
func (s *Set) substitutes(other features.Feature, kinds string) string {
	if s.Features.Has(other) {
		return kinds + " or a tracepoint"
	}
	return "a tracepoint"
}

// suggestName returns a missingError with a hint, if some target has nearly the name that was asked for.
// It tries only those that start alike, since describing all the kernel's functions takes long.
func suggestName(provider provider, point probe.AttachPoint) error {
	pattern := point
	pattern.Name, pattern.Offset = point.Name[:min(3, len(point.Name)/2)]+"*", 0
	targets, _ := provider.expand(pattern)
	var names []string
	for _, target := range targets {
		names = append(names, target.Name)
	}
	kind, place, _ := strings.Cut(point.String(), ":")
	miss := diag.Errorf(point.Span, "No matches for %s %s.", kind, place).Suggest(point.Name, names)
	if miss.Hint == "" && point.Kind == probe.Tracepoint {
		pattern.Group, pattern.Name = "*", point.Name
		if elsewhere, _ := provider.expand(pattern); len(elsewhere) > 0 {
			miss.Hintf("did you mean '%s:%s'?", elsewhere[0].Group, point.Name)
		}
	}
	if miss.Hint == "" {
		return nil
	}
	return fmt.Errorf("%w%w", miss, missingError(""))
}
