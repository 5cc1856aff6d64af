package session

import (
	"fmt"
	"time"

	"sonde/lang/diag"
	"sonde/runtime/internal/probes"
)

// A skip is a number of runs that the kernel left out, and what to say of them.
type skip struct {
	runs    uint64
	warning *diag.Diagnostic
}

// countSkipped comes before the probes are detached.
func countSkipped(a *probes.Attachment) (skips []skip) {
	a.Lock()
	defer a.Unlock()
	for _, program := range a.Programs {
		if stats, err := program.Stats(); err == nil && stats.RecursionMisses > 0 { // Kernels before 5.12 do not count them.
			skips = append(skips, skip{stats.RecursionMisses,
				diag.Warnf(program.Target.Span, "The kernel skipped %d runs of this probe, because another BPF program or a map operation was under way on the CPU", stats.RecursionMisses).
					Hintf("rawtracepoint and fentry probes are skipped only while a run of their own is interrupted or preempted")})
		}
	}
	for target, missed := range a.KprobeMisses() {
		skips = append(skips, skip{missed,
			diag.Warnf(target.Span, "The kernel missed %d hits of this probe, because it was inside another kprobe or too many calls were waiting to return", missed).
				Hintf("fentry and fexit probes have neither limit")})
	}
	for _, lost := range a.Throttled() {
		samples := fmt.Sprintf("about %d samples", lost.Samples)
		if lost.Samples == 0 {
			samples = "samples"
		}
		skips = append(skips, skip{lost.Samples,
			diag.Warnf(lost.Target.Span, "Lost %s: the kernel throttled this probe for %v, added up over all CPUs", samples, lost.Paused.Round(time.Microsecond)).
				Hintf("sample less often, or raise sysctl kernel.perf_event_max_sample_rate")})
	}
	return skips
}
