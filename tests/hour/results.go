package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"sonde/tests/meter"
)

// The bounds. Shares are in percent.
const (
	maxCPUShare  = 0.5
	maxMegabytes = 100
	// maxGrowth is how much more the last quarter of the run may take than the third.
	maxGrowth = 2
	// maxSampleError is for the scheduler's and the sampler's different ideas of a process's time. Chance comes on top.
	maxSampleError = 2
	leastWhole     = 99
	leastStarted   = 99
)

const (
	heading = "seconds  process ms  probe ms  resident MB  anonymous  other maps  descriptors  samples"
	// A process inside execve has no user stack to lack.
	whole, inExecve = "", "[truncated: inside execve]"
)

// A reading follows each scrape. Its times are totals.
type reading struct {
	elapsed, process, probe time.Duration
	meter.Memory
	descriptors int
	samples     int64
	// finished counts the brief commands.
	finished int64
}

func (r reading) String() string {
	return fmt.Sprintf("%7.0f %11d %9d %12.1f %10.1f %11.1f %12d %8d", r.elapsed.Seconds(), r.process.Milliseconds(), r.probe.Milliseconds(),
		megabytes(r.Resident), megabytes(r.Anonymous), megabytes(r.Maps), r.descriptors, r.samples)
}

func megabytes(bytes int) float64 { return float64(bytes) / 1e6 }

type results struct {
	starts   int
	readings []reading
	// profiled is the crowd's CPU time during the profiles.
	profiled time.Duration
	// stacks counts their samples by how the stack ends.
	stacks map[string]int64
	// metrics are those of the last scrape.
	metrics string
}

func (r *results) last() reading { return r.readings[len(r.readings)-1] }

// scrape takes one profile, and then the metrics.
func (r *results) scrape(ctx context.Context, s *service, c *crowd) error {
	before, beforeErr := c.cpu()
	body, err := s.get(ctx, fmt.Sprint("/debug/pprof/profile?seconds=", scrapeInterval.Seconds()), fmt.Sprintf("%04d.pb.gz", len(r.readings)))
	after, afterErr := c.cpu()
	if err = errors.Join(beforeErr, err, afterErr, c.check()); err != nil {
		return err
	}
	r.profiled += after - before
	window, err := profile.ParseData(body)
	if err != nil {
		return err
	}
	var now reading
	for _, sample := range window.Sample {
		r.stacks[endOf(sample)] += sample.Value[0]
		now.samples += sample.Value[0]
	}
	metrics, err := s.get(ctx, "/metrics", "metrics")
	r.metrics = string(metrics)

	var processErr, probeErr, memoryErr error
	now.elapsed, now.descriptors, now.finished = time.Since(s.began), s.meter.Descriptors(), c.finished.Load()
	now.process, processErr = s.meter.CPU()
	now.probe, probeErr = s.meter.RunTime()
	now.Memory, memoryErr = s.meter.Memory()
	r.readings = append(r.readings, now)
	return errors.Join(err, processErr, probeErr, memoryErr)
}

func endOf(sample *profile.Sample) string {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if strings.HasPrefix(line.Function.Name, "[truncated: ") {
				return line.Function.Name
			}
		}
	}
	if len(sample.Location) == 0 {
		return "no frames"
	}
	return whole
}

// A verdict prints figures, and collects those that miss their bounds.
type verdict struct{ missed []error }

func (v *verdict) say(holds bool, format string, figures ...any) {
	line := fmt.Sprintf(format, figures...)
	if fmt.Println(line); !holds {
		v.missed = append(v.missed, errors.New("missed: "+line))
	}
}

// judge takes what sonde has written to its standard error.
func (r *results) judge(messages string) error {
	var v verdict
	first, last := r.readings[0], r.last()
	started := float64(last.finished-first.finished) / (last.elapsed - first.elapsed).Seconds()
	v.say(started >= float64(r.starts)*leastStarted/100, "\nload: %d busy processes, and %.1f commands a second", busyProcesses, started)
	r.judgeCPU(&v)
	r.judgeMemory(&v)
	r.judgeSamples(&v)
	r.judgeLosses(&v, messages)
	return errors.Join(v.missed...)
}

func (r *results) judgeCPU(v *verdict) {
	cores, to := runtime.NumCPU(), r.last()
	over := func(span string, from reading) {
		share := func(spent time.Duration) float64 {
			return 100 * spent.Seconds() / (to.elapsed - from.elapsed).Seconds()
		}
		process, probe := share(to.process-from.process), share(to.probe-from.probe)
		all := (process + probe) / float64(cores)
		v.say(all < maxCPUShare && probe > 0, "CPU, %s: %.3f%% of the %d cores, or %.3f%% of one (process %.3f%%, probe %.3f%%)", span, all, cores, process+probe, process, probe)
	}
	over("with the start", reading{})
	over("second half", r.readings[len(r.readings)/2-1])
}

func (r *results) judgeMemory(v *verdict) {
	mostMaps := slices.MaxFunc(r.readings, func(a, b reading) int { return a.Maps - b.Maps }).Maps
	peak := megabytes(r.last().Peak + mostMaps)
	v.say(peak < maxMegabytes, "memory, peak: %.1f MB (resident %.1f, other maps %.1f)", peak, megabytes(r.last().Peak), megabytes(mostMaps))

	n := len(r.readings)
	third, fourth := r.readings[n/2:n*3/4], r.readings[n*3/4:]
	resident, inMaps := func(r reading) int { return r.Resident }, func(r reading) int { return r.Maps }
	total := func(r reading) int { return r.Resident + r.Maps }
	before, after := megabytes(median(third, total)), megabytes(median(fourth, total))
	v.say(after <= before*(100+maxGrowth)/100, "memory, steady: %.1f MB in the third quarter, then %.1f MB (resident %.1f, other maps %.1f)",
		before, after, megabytes(median(fourth, resident)), megabytes(median(fourth, inMaps)))

	descriptors := func(r reading) int { return r.descriptors }
	// The files of the last seconds' commands come and go.
	open, openAfter := median(third, descriptors), median(fourth, descriptors)
	v.say(openAfter <= open+open/10, "descriptors: %d, then %d", open, openAfter)
}

// median is how a quarter is judged, since garbage comes and goes.
func median(readings []reading, figure func(reading) int) int {
	var all []int
	for _, r := range readings {
		all = append(all, figure(r))
	}
	slices.Sort(all)
	return all[len(all)/2]
}

func (r *results) judgeSamples(v *verdict) {
	var received float64
	var truncated string
	for _, end := range slices.Sorted(maps.Keys(r.stacks)) {
		if received += float64(r.stacks[end]); end != whole {
			truncated += fmt.Sprintf("; %s %d", end, r.stacks[end])
		}
	}
	expected := r.profiled.Seconds() * float64(hertz)
	v.say(math.Abs(received-expected) <= expected*maxSampleError/100+3*math.Sqrt(expected),
		"samples: %.0f, which is %.2f%% of the %.0f that the cgroup's CPU time should give", received, 100*received/expected, expected)
	share := 100 * float64(r.stacks[whole]) / (received - float64(r.stacks[inExecve]))
	v.say(share >= leastWhole, "whole stacks: %.3f%%%s", share, truncated)
}

var (
	lossCounter = regexp.MustCompile(`(?m)^sonde_self_(?:lost|skipped|refused_updates)_total\S* (\S+)$`)
	warning     = regexp.MustCompile(`(?mi)^.*warning.*$`)
)

func (r *results) judgeLosses(v *verdict, messages string) {
	counters := lossCounter.FindAllStringSubmatch(r.metrics, -1)
	var losses []string
	for _, counter := range counters {
		if counter[1] != "0" {
			losses = append(losses, counter[0])
		}
	}
	v.say(counters != nil && losses == nil, "losses: %d of %d counters have any %q", len(losses), len(counters), losses)
	// The print at the end of a long run has only its first stacks, and says so. The profiles have them all.
	warnings := slices.DeleteFunc(warning.FindAllString(messages, -1), func(line string) bool { return strings.Contains(line, "Give -o") })
	v.say(len(warnings) == 0, "warnings: %d %q", len(warnings), warnings)
}
