package stacks

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"sonde/bpf/walker"
)

type counter struct {
	name  string
	value uint64
}

func truncatedName(side, reason string) string {
	return "stacks." + side + ".truncated." + strings.NewReplacer(" ", "_", "-", "_").Replace(reason)
}

func appendCounters(list []counter, prefix string, more iter.Seq2[string, uint64]) []counter {
	for name, value := range more {
		list = append(list, counter{prefix + name, value})
	}
	return list
}

// Counters lists what --stats prints. A reason for truncation appears only if it has occurred.
func (s *Service) Counters() iter.Seq2[string, uint64] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
	counts, err := s.walker.Counts()
	if err != nil {
		s.options.Warn(fmt.Sprintf("cannot read the walker's counters: %v", err))
	}
	ofRuntimes, lacking := s.runtimes.counters()
	list := slices.Concat(
		withTotal("stacks.kernel", append(kernelOutcomes(&counts), lacking...)), withTotal("stacks.user", userOutcomes(s.snapshots.byReason)),
		kernelCounters(&counts), ofRuntimes,
		[]counter{{"stacks.distinct", uint64(len(s.known.stacks))}, {"stacks.provisional_held", uint64(len(s.known.provisional))}},
		s.rules.tables.counters(), s.processes.counters())
	return func(yield func(string, uint64) bool) {
		for _, c := range list {
			if !yield(c.name, c.value) {
				return
			}
		}
	}
}

func kernelOutcomes(counts *[walker.NumCounters]uint64) []counter {
	list := []counter{{"stacks.kernel.whole", counts[walker.Whole]}, {"stacks.kernel.cut_at_limit", counts[walker.Cut]}}
	for outcome, reason := range kernelReasons {
		if reason != "" && counts[outcome] > 0 {
			list = append(list, counter{truncatedName("kernel", reason), counts[outcome]})
		}
	}
	return list
}

func userOutcomes(byReason map[string]uint64) []counter {
	list := []counter{{"stacks.user.whole", byReason[""]}}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		if reason != "" {
			list = append(list, counter{truncatedName("user", reason), byReason[reason]})
		}
	}
	return list
}

func kernelCounters(counts *[walker.NumCounters]uint64) []counter {
	return []counter{
		{"stacks.no_address_space", counts[walker.NoSpace]},
		{"stacks.unsent", counts[walker.Unsent]},
		{"snapshots.table_missing", counts[walker.AskTable]},
		{"snapshots.rule_too_complex", counts[walker.AskRule]},
		{"snapshots.mapping_not_found", counts[walker.AskMapping]},
		{"snapshots.always", counts[walker.AskAlways]},
		{"snapshots.visited_thread", counts[walker.AskThread]},
		{"tables.searches", counts[walker.RuleSearches]},
	}
}

func withTotal(name string, parts []counter) []counter {
	total := counter{name: name}
	for _, part := range parts {
		total.value += part.value
	}
	return append([]counter{total}, parts...)
}

// reportLosses names the remedy for stacks that sonde itself had to cut short.
func reportLosses(w *walker.Walker, k *known, warn func(string)) {
	counts, _ := w.Counts()
	if n := counts[walker.NoRoom]; n > 0 {
		warn(fmt.Sprintf("%d stacks are truncated for lack of room for their snapshots; raise stack_buffer_bytes", n))
	}
	if n := k.missed; n > 0 && k.refused > 0 {
		warn(fmt.Sprintf("%d stacks have no frames, as they came while the output was not being read; write it to a file with -o", n))
	} else if n > 0 {
		warn(fmt.Sprintf("%d stacks have no frames for lack of room to send them; raise stack_buffer_bytes", n))
	}
}
