package probes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/lang/diag"
	"sonde/lang/probe"
)

// profile samples each CPU by its clock.
type profile struct{}

func (profile) expand(point probe.AttachPoint) ([]probe.Target, error) {
	return []probe.Target{{AttachPoint: point}}, nil
}

func (profile) attach(j *job) error {
	return j.each(func(i int, program *ebpf.Program) error {
		attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK, Sample: j.Targets[i].Period()}
		if j.Targets[i].Unit == "hz" {
			// Given as a rate, one that the kernel would throttle is refused.
			attr.Sample, attr.Bits = j.Targets[i].Count, unix.PerfBitFreq
		}
		if j.Targets[i].Period() < uint64(shortestPeriod) && j.Targets[i].Unit != "hz" {
			j.warn(diag.Warnf(j.Targets[i].Span, "The kernel takes a sample only every %v, so the others are lost", shortestPeriod))
		}
		return explain(j.openEverywhere(i, program, attr), map[unix.Errno]string{
			unix.EINVAL: "the rate is above sysctl kernel.perf_event_max_sample_rate",
		})
	})
}

// isClock reports whether a target samples by time.
func isClock(target probe.Target) bool {
	return target.Kind == probe.Profile || target.Kind == probe.Software && slices.Contains([]string{"cpu", "cpu-clock", "task-clock"}, target.Name)
}

// counters samples the events of one of perf's fixed sources.
type counters struct {
	source   uint32
	events   map[string]counter
	refusals map[unix.Errno]string
}

// A counter has perf's number for it, and the events to a sample if the script gives no count.
type counter struct{ config, period uint64 }

func softwareCounters() counters {
	clock := counter{unix.PERF_COUNT_SW_CPU_CLOCK, 1e6}
	faults := counter{unix.PERF_COUNT_SW_PAGE_FAULTS, 100}
	switches := counter{unix.PERF_COUNT_SW_CONTEXT_SWITCHES, 1000}
	return counters{source: unix.PERF_TYPE_SOFTWARE, events: map[string]counter{
		"cpu-clock": clock, "cpu": clock,
		"page-faults": faults, "faults": faults,
		"context-switches": switches, "cs": switches,
		"task-clock":       {unix.PERF_COUNT_SW_TASK_CLOCK, 1},
		"cpu-migrations":   {unix.PERF_COUNT_SW_CPU_MIGRATIONS, 1},
		"minor-faults":     {unix.PERF_COUNT_SW_PAGE_FAULTS_MIN, 100},
		"major-faults":     {unix.PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1},
		"alignment-faults": {unix.PERF_COUNT_SW_ALIGNMENT_FAULTS, 1},
		"emulation-faults": {unix.PERF_COUNT_SW_EMULATION_FAULTS, 1},
		"dummy":            {unix.PERF_COUNT_SW_DUMMY, 1},
		"bpf-output":       {unix.PERF_COUNT_SW_BPF_OUTPUT, 1},
	}}
}

func hardwareCounters() counters {
	const none = "this machine has no such counter (a virtual machine often has no PMU); use profile or software:cpu-clock instead"
	cycles := counter{unix.PERF_COUNT_HW_CPU_CYCLES, 1e6}
	branches := counter{unix.PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 1e5}
	return counters{source: unix.PERF_TYPE_HARDWARE, events: map[string]counter{
		"cpu-cycles": cycles, "cycles": cycles,
		"branch-instructions": branches, "branches": branches,
		"instructions":     {unix.PERF_COUNT_HW_INSTRUCTIONS, 1e6},
		"cache-references": {unix.PERF_COUNT_HW_CACHE_REFERENCES, 1e6},
		"cache-misses":     {unix.PERF_COUNT_HW_CACHE_MISSES, 1e6},
		"branch-misses":    {unix.PERF_COUNT_HW_BRANCH_MISSES, 1e5},
		"bus-cycles":       {unix.PERF_COUNT_HW_BUS_CYCLES, 1e5},
		"frontend-stalls":  {unix.PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, 1e6},
		"backend-stalls":   {unix.PERF_COUNT_HW_STALLED_CYCLES_BACKEND, 1e6},
		"ref-cycles":       {unix.PERF_COUNT_HW_REF_CPU_CYCLES, 1e6},
	}, refusals: map[unix.Errno]string{unix.ENOENT: none, unix.ENODEV: none, unix.EOPNOTSUPP: none}}
}

func (c counters) expand(point probe.AttachPoint) ([]probe.Target, error) {
	var targets []probe.Target
	for _, name := range slices.Sorted(maps.Keys(c.events)) {
		if probe.Match(point.Name, name) {
			targets = append(targets, matched(point, "", name))
		}
	}
	return targets, nil
}

func (c counters) attach(j *job) error {
	return j.each(func(i int, program *ebpf.Program) error {
		event := c.events[j.Targets[i].Name]
		attr := unix.PerfEventAttr{Type: c.source, Config: event.config, Sample: cmp.Or(j.Targets[i].Count, event.period)}
		return explain(j.openEverywhere(i, program, attr), c.refusals)
	})
}
