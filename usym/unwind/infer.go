package unwind

import (
	"math"
	"slices"
	"sort"

	"sonde/usym/cfi"
)

// Infer returns a table's rows, with rules for as much of the code without any as it can be sure of.
func Infer(table *cfi.Table, rows []cfi.Row) []cfi.Row {
	w := &Walker{Arch: table.Arch()}
	if w.Arch == nil || !w.prepare() {
		return rows
	}
	return w.processor.infer(table, rows)
}

// MostlyLacksRules holds for a small file such as musl, in which nearly every sample would otherwise take a snapshot.
func MostlyLacksRules(table *cfi.Table, rows []cfi.Row) bool {
	const least = 8 << 10
	var all, lacking uint64
	for _, segment := range table.Code() {
		end := segment.Off + segment.Filesz
		if all += segment.Filesz; all > maxInferredBytes {
			return false
		}
		for _, row := range slices.Backward(rows) {
			if start := max(uint64(row.Offset), segment.Off); start < end {
				if row.Rule.Kind() == cfi.Ask {
					lacking += end - start
				}
				end = start
			}
		}
	}
	return lacking > max(all/2, least)
}

// A region is a gap's code, and what is known of each byte.
type region struct {
	start uint64
	code  []byte
	rules []cfi.Compact
	// owners has the number of the fragment that starts an instruction there, or its negative within one.
	owners []int32
}

// regions are sorted by their start.
type regions []*region

func (all regions) locate(address uint64) (*region, int) {
	i := sort.Search(len(all), func(i int) bool { return all[i].start > address }) - 1
	if i < 0 || address-all[i].start >= uint64(len(all[i].code)) {
		return nil, 0
	}
	return all[i], int(address - all[i].start)
}

// layOver returns rows in which the regions' rules take precedence.
func (all regions) layOver(rows []cfi.Row) []cfi.Row {
	merged, rest := make([]cfi.Row, 0, len(rows)), rows
	add := func(offset uint64, rule cfi.Compact) {
		if last := len(merged) - 1; last >= 0 && uint64(merged[last].Offset) == offset {
			merged = merged[:last]
		}
		if len(merged) == 0 || merged[len(merged)-1].Rule != rule {
			merged = append(merged, cfi.Row{Offset: uint32(offset), Rule: rule})
		}
	}
	var under cfi.Compact
	addUpTo := func(offset uint64) {
		for ; len(rest) > 0 && uint64(rest[0].Offset) <= offset; rest = rest[1:] {
			under = rest[0].Rule
			add(uint64(rest[0].Offset), under)
		}
	}
	for _, r := range all {
		addUpTo(r.start)
		for at, rule := range r.rules {
			if r.owners[at] == 0 || rule.Kind() == cfi.Ask {
				rule = under
			}
			add(r.start+uint64(at), rule)
		}
		add(r.start+uint64(len(r.code)), under)
	}
	addUpTo(math.MaxUint32)
	return merged
}
