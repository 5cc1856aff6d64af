package probes

// A profile, a counter and a watchpoint on the whole machine each need a perf event on every CPU.
// The events of a CPU that comes online are opened in the order that the others' were.

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/hotplug"
	"sonde/runtime/internal/perfevent"
)

// sampling has an Attachment's samplers. Its lock covers them too.
type sampling struct {
	sync.Mutex
	samplers []*sampler
	cpus     []int
	watcher  *hotplug.Watcher
	// stopReading ends the goroutine that reads of throttling, if there is one.
	stopReading  func()
	reading      *time.Ticker
	readInterval time.Duration
}

// A sampler is one target's events.
type sampler struct {
	all     *sampling
	target  probe.Target
	attr    unix.PerfEventAttr
	connect func(event descriptor) (io.Closer, error)
	events  map[int]*cpuEvent
	enabled bool
	// throttled adds up what the events' buffers have told.
	throttled throttleTotal
}

type cpuEvent struct {
	descriptor
	// link is nil if the event holds the program itself.
	link io.Closer
	throttleReader
}

// openEverywhere opens a sampling event on each CPU, now and whenever one comes online.
func (j *job) openEverywhere(i int, program *ebpf.Program, attr unix.PerfEventAttr) error {
	all := &j.into.sampling
	if err := all.watchCPUs(j.warn); err != nil {
		return err
	}
	s := &sampler{
		all: all, target: j.Targets[i], attr: attr, events: map[int]*cpuEvent{}, enabled: !isClock(j.Targets[i]),
		connect: func(event descriptor) (io.Closer, error) { return j.connect(i, program, event) },
	}
	if err := all.add(s); err != nil {
		return errors.Join(err, s.Close())
	}
	return j.keep(s, nil)
}

func (all *sampling) watchCPUs(warn func(*diag.Diagnostic)) (err error) {
	if all.watcher == nil {
		all.watcher, err = hotplug.Watch(all.openCPU, func(cpu int, err error) {
			if err != nil {
				warn(diag.Warnf(diag.Span{}, "CPU %d has come online, but its events are lost: %v", cpu, err))
			} else {
				warn(diag.Warnf(diag.Span{}, "CPU %d has come online, and is sampled from now on", cpu))
			}
		})
	}
	return err
}

func (all *sampling) openCPU(cpu int) (err error) {
	all.Lock()
	defer all.Unlock()
	if !slices.Contains(all.cpus, cpu) {
		all.cpus = append(all.cpus, cpu)
	}
	for _, s := range all.samplers {
		err = errors.Join(err, s.closeOn(cpu), s.openOn(cpu))
	}
	return err
}

func (all *sampling) add(s *sampler) (err error) {
	all.Lock()
	defer all.Unlock()
	for _, cpu := range all.cpus {
		// A CPU may just have gone offline.
		if err = s.openOn(cpu); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	if len(s.events) == 0 {
		return err
	}
	if all.samplers = append(all.samplers, s); s.canBeThrottled() {
		all.readEvery(s.readInterval())
	}
	return nil
}

// stop comes before the samplers are closed.
func (all *sampling) stop() {
	if all.watcher != nil {
		all.watcher.Close()
	}
	if all.stopReading != nil {
		all.stopReading()
	}
	all.watcher, all.stopReading, all.reading, all.samplers = nil, nil, nil, nil
}

func (s *sampler) openOn(cpu int) error {
	fd, err := openDisabled(s.attr, anyProcess, cpu)
	if err != nil {
		return err
	}
	event := &cpuEvent{descriptor: fd}
	s.events[cpu] = event
	if event.link, err = s.connect(fd); err != nil {
		return err
	}
	if s.canBeThrottled() {
		if event.buffer, err = perfevent.Map(int(fd), throttleBytes()); err != nil {
			return err
		}
	}
	if s.enabled {
		return event.enable()
	}
	return nil
}

func (s *sampler) closeOn(cpu int) (err error) {
	event := s.events[cpu]
	if event == nil {
		return nil
	}
	delete(s.events, cpu)
	if event.buffer != nil {
		event.read(&s.throttled)
		err = event.buffer.Close()
	}
	if event.link != nil {
		err = errors.Join(err, event.link.Close())
	}
	return errors.Join(err, event.Close())
}

func (s *sampler) Close() (err error) {
	for cpu := range s.events {
		err = errors.Join(err, s.closeOn(cpu))
	}
	return err
}

func (s *sampler) disable() error { return s.setEnabled(false, descriptor.disable) }

func (s *sampler) setEnabled(on bool, apply func(descriptor) error) (err error) {
	s.all.Lock()
	defer s.all.Unlock()
	s.enabled = on
	for _, event := range s.events {
		err = errors.Join(err, apply(event.descriptor))
	}
	return err
}

// StartClocks starts the events that sample by time. Each has a timer of its own, so they fire
// in the order written only if they start in that order, once their programs are live.
func (a *Attachment) StartClocks() (err error) {
	for _, s := range a.sampling.samplers {
		if isClock(s.target) {
			err = errors.Join(err, s.setEnabled(true, descriptor.enable))
		}
	}
	return err
}
