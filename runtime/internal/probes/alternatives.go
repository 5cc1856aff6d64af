package probes

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sonde/lang/probe"
)

// expandAlternatives joins the targets of the names in "a|b". A name may be missing, and a function
// that goes by several is probed under the first.
func expandAlternatives(provider provider, point probe.AttachPoint) ([]probe.Target, error) {
	type match struct {
		alternative int
		name        string
	}
	type subject struct {
		location
		name string
	}
	var targets []probe.Target
	first := map[subject]match{}
	point.Alternative = true
	for i, name := range probe.Alternatives(point.Name) {
		point.Name = name
		found, err := provider.expand(point)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, target := range found {
			probed, by := subject{location: location{BinaryOf(target), target.Address}}, match{i, target.Name}
			if probed.binary == nil {
				probed.name = target.String()
			}
			if first[probed] = cmp.Or(first[probed], by); first[probed] == by {
				targets = append(targets, target)
			}
		}
	}
	// Those of one file can then share a link.
	slices.SortStableFunc(targets, func(a, b probe.Target) int { return cmp.Compare(a.Path, b.Path) })
	return targets, nil
}

// ownStar stands in a pattern for a star that is no wildcard.
const ownStar = "\x01"

var ownStars = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\boperator(->| [\w: ]+)?\*|[\w>]( ?\*+( const)?)+&*[,)>]`)
})

// withOwnStars marks the stars that may be part of a C++ name: an operator's, or a pointer type's.
func withOwnStars(name string) string {
	return ownStars().ReplaceAllStringFunc(name, func(part string) string { return strings.ReplaceAll(part, "*", ownStar) })
}

// expandName tries the bars and stars in a function's name as they stand, before it gives them their meaning in a pattern.
func (s *Set) expandName(provider provider, point probe.AttachPoint) ([]probe.Target, error) {
	if literal := point; point.Group == cppGroup && strings.Contains(point.Name, "*") {
		if literal.Name = withOwnStars(point.Name); literal.Name != point.Name {
			if targets, err := s.expandName(provider, literal); len(targets) > 0 || s.literal[point] {
				s.literal[point] = true // So a file that comes later is asked the same.
				return targets, err
			}
		}
	}
	if !point.HasAlternatives() {
		return provider.expand(point)
	}
	if _, inFile := provider.(uprobe); inFile && strings.Contains(point.Name, "|") && !strings.Contains(point.Name, "*") && point.Group == "" {
		if targets, err := provider.expand(point); len(targets) > 0 {
			return targets, err
		}
	}
	return expandAlternatives(provider, point)
}
