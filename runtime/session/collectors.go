package session

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/export"
	"sonde/runtime/internal/otlp"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/server"
	"sonde/usym/procfs"
)

// collectors lets programs outside the run take its results as it goes.
type collectors struct {
	options *parsedOptions
	log     *diagnostics.Log
	units   *unitList
	stacks  *stackSupport
	output  *runOutput
	stopper *stopper
	wakeups wakeups

	// server is nil without --listen, pusher without --otlp, and source until start.
	server *server.Server
	pusher *otlp.Pusher
	source *export.Source
	// skipped never falls, though probes that are being detached have no counts.
	skipped uint64
}

// open comes before anything is attached, so that a wrong setting or an address that is taken costs nothing.
func (c *collectors) open() (err error) {
	o := c.options
	if o.OTLP != "" {
		c.pusher, err = otlp.New(o.OTLP, func(message string) { c.log.Warnf("%s", message) })
	}
	if o.Listen != "" && err == nil {
		c.server, err = server.Listen(server.Options{Address: o.Listen, Certificate: o.TLSCertificate, Key: o.TLSKey, Token: o.TokenFile})
	}
	return err
}

// start comes before the first probe runs.
func (c *collectors) start() {
	if !c.options.hasCollectors() {
		return
	}
	c.source = export.New(export.Options{
		Maps: c.output.events.Maps, Own: c.ownMetrics, Wake: func() { c.wakeups.notify(nil) }, MaxSeries: c.units.settings.MaxSeries,
		KeepsRecent: c.server != nil, KeepsNew: c.pusher != nil && c.pusher.PushesProfiles(),
	})
	if c.pusher != nil {
		c.pusher.Start(c.source)
	}
	if c.server == nil {
		return
	}
	if c.server.Serve(c.source, c.wakeups.notify); !c.options.Quiet {
		c.log.Sayf("Serving %s", c.server.URL())
	}
	if c.server.IsOpen() {
		c.log.Warnf("Whoever can reach %s can read the results; --token-file limits that", c.server.URL())
	}
}

func (c *collectors) poll() error {
	if c.source == nil {
		return nil
	}
	return c.source.Poll()
}

// stop comes while the maps can still be read.
func (c *collectors) stop() (err error) {
	if c.source != nil && c.pusher != nil {
		err = c.pushLast()
	}
	if c.source != nil {
		err = cmp.Or(err, c.source.Close())
	}
	if c.server != nil {
		c.server.Close()
	}
	c.server, c.pusher, c.source = nil, nil, nil
	return err
}

// pushLast stands in for the event loop, which has ended.
func (c *collectors) pushLast() error {
	defer c.pusher.ReportLosses()
	for done := c.pusher.Finish(); ; {
		select {
		case <-done:
			return nil
		case <-time.After(busyPoll):
			if err := c.source.Poll(); err != nil {
				return err
			}
		}
	}
}

func (c *collectors) ownMetrics() []*report.Map {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only for other arguments.
	cpu := report.NewOwn("@self_cpu_ns", "The CPU time of sonde's process, without that of its probes.", true)
	cpu.Unit = "nanoseconds"
	pages, _ := procfs.Stat(os.Getpid(), procfs.ResidentPages)

	skips := c.stopper.skipped
	for _, u := range c.units.live {
		for _, skip := range countSkipped(&u.attachment) {
			skips += skip.runs
		}
	}
	c.skipped = max(c.skipped, skips)
	metrics := c.output.events.Metrics()
	if c.pusher != nil {
		metrics = append(metrics, c.pusher.Losses())
	}
	if choice := c.options.containers; choice != nil {
		missed := report.NewOwn("@self_missed", "Events of chosen containers that came before their names had been read.", true)
		metrics = append(metrics, missed.AddRow(choice.Missed.Load()))
	}
	return append(metrics, c.stackMetrics(),
		report.NewOwn("@self_skipped", "Runs of probes that the kernel has skipped or throttled.", true).AddRow(c.skipped),
		cpu.AddRow(uint64(usage.Utime.Nano()+usage.Stime.Nano())),
		report.NewOwn("@self_resident_bytes", "The memory of sonde's process, without that of its maps.", false).AddRow(pages*uint64(os.Getpagesize())))
}

// stackMetrics adds up the counters of --stats over both walkers.
func (c *collectors) stackMetrics() *report.Map {
	byEnd := map[string]uint64{}
	c.stacks.eachCounter(func(name string, value uint64) {
		for _, walker := range []string{"stacks.kernel.", "stacks.user."} {
			if end, found := strings.CutPrefix(name, walker); found {
				byEnd[strings.TrimPrefix(end, "truncated.")] += value
			}
		}
	})
	walked := report.NewOwn("@self_stacks", "Stacks that have been walked, whole or truncated for some reason.", true, "end")
	for _, end := range slices.Sorted(maps.Keys(byEnd)) {
		walked.AddRow(byEnd[end], end)
	}
	return walked
}
