// Package session is one tracing run: a list of units that share maps, and the loop that
// handles their events. A script is one unit, and each entry at a prompt is another.
//
// A unit goes through Check, Attach and Start. Wait then serves all the units, Detach removes
// one, and Finish ends the run. The methods are for one goroutine.
package session

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/codegen"
	"sonde/lang"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/runtime/internal/child"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/kerneltypes"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
)

// A Session is one run.
type Session struct {
	Options
	format      formats.Name
	probeFilter *regexp.Regexp
	user        *child.User

	// What is known of the machine. All of it is read on demand.
	features *features.Set
	kernel   *ktypes.Kernel
	symbols  *ksyms.Table
	probes   *probes.Set

	// pids are the processes of -c or -p, and pid is the first, or 0.
	pids        []int
	pid         int
	child       *child.Child
	targetEnded <-chan struct{}
	filter      scope.Filter
	holding     holding
	// nesting comes with the first probe that needs it.
	nesting *scope.Nesting
	// cgroup is the folder of --cgroup or --unit.
	cgroup string
	following

	scope    *lang.Scope
	compiler *codegen.Compiler
	loader   *loader.Loader
	words    *maps.Kernel
	units    []*Unit
	// entries are those of the live units and of the units that ran once, and settings are the last one's.
	entries  []*lang.Entry
	settings config.Config

	// These come with the first unit that is attached, and stacks with the first that needs it.
	results *results
	ring    *eventRing
	thrift  thrift
	printer *output.Printer
	stacks  *stacks.Service

	// replyRing comes with the first entry at a prompt that needs it.
	replyRing *eventRing

	// wake prompts the event loop, and failed brings it an error from another goroutine.
	wake      chan struct{}
	failed    chan error
	detaching sync.WaitGroup
	leaving   []*Unit
	ending    ending

	// stages takes what -d shows.
	stages firstError

	// events and skipped count those handled, and the runs that the kernel left out.
	events, skipped uint64
}

// New starts a run. The command of -c then exists, and is held until a unit starts.
func New(options Options) (*Session, error) {
	s := &Session{
		Options: options, kernel: ktypes.New(options.BTFPath), symbols: &ksyms.Table{}, loader: loader.New(),
		wake: make(chan struct{}, 1), failed: make(chan error, 1),
	}
	s.words, s.stages = maps.NewKernel(s.loader), firstError{Writer: s.Stdout}
	if err := s.readOptions(); err != nil {
		return nil, err
	}
	if err := s.startTarget(); err != nil {
		return nil, err
	}
	s.openProbes()
	// Even a feature's trial counts against the limit. The command keeps the one that it was given.
	features.RaiseMemlock()
	if s.BTFPath != "" { // A wrong one is a mistake even if this script needs no types.
		if _, err := s.kernel.Spec(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Session) openProbes() {
	s.probes = probes.New(probes.Options{
		Features: s.features, Types: kerneltypes.New(s.kernel), Symbols: s.symbols,
		PIDs: s.pids, PID: s.pid, Processes: s.tracedProcesses(), Held: func() bool { return s.child != nil && s.child.Held() }, Command: s.Command, OnlyPID: s.pid != 0 && !s.Follow,
		Loader: s.loader, DebugFolders: s.DebugFolders, TraceableFunctions: s.TraceableFunctions, Unsafe: s.Unsafe, Warn: s.warn,
	})
}

func (s *Session) readOptions() (err error) {
	if s.format, err = formats.ForFile(s.Output); s.Format != "" {
		s.format, err = formats.Parse(s.Format)
	}
	if err != nil {
		return err
	}
	if s.Buffering != "" && !slices.Contains(BufferingModes(), s.Buffering) {
		return fmt.Errorf("-B: no mode %q: use line, full or none", s.Buffering)
	}
	if s.probeFilter, err = regexp.Compile(s.ProbeFilter); err != nil {
		return fmt.Errorf("--probe-filter: %w", err)
	}
	if s.features, err = features.New(s.NoFeatures...); err != nil {
		return fmt.Errorf("--no-feature: %w", err)
	}
	if s.User != "" {
		if s.user, err = child.LookupUser(s.User); err != nil {
			return err
		}
	}
	return errors.Join(s.findCgroup(), s.checkStages())
}

// Close undoes everything, and returns when the kernel has let go of it. It asks the child to end, and waits for that last.
func (s *Session) Close() error {
	errs := []error{s.stages.err}
	for _, unit := range s.units {
		s.stop(unit)
		errs = append(errs, unit.closeTriggers())
	}
	if s.child != nil {
		s.child.Terminate()
		defer s.awaitChild()
	}
	if s.results != nil {
		errs = append(errs, s.results.Close())
	}
	errs = append(errs, s.closeShared())
	if s.nesting != nil {
		errs = append(errs, s.nesting.Close())
	}
	s.probes.Close()
	return errors.Join(append(errs, s.filter.Close())...)
}

// closeShared undoes open, once no unit is live, and frees the maps.
func (s *Session) closeShared() error {
	var errs []error
	closeIf := func(present bool, closer io.Closer) {
		if present {
			errs = append(errs, closer.Close())
		}
	}
	s.stopFollowing()
	s.endHold()
	closeIf(s.printer != nil, s.printer)
	closeIf(s.ring != nil, s.ring)
	closeIf(s.replyRing != nil, s.replyRing)
	closeIf(s.stacks != nil, s.stacks)
	s.printer, s.ring, s.replyRing, s.stacks = nil, nil, nil, nil
	s.awaitDetach()
	s.probes.StopAnswering()
	return errors.Join(append(errs, s.words.Close(), s.loader.Close())...)
}

// warn may be called from any goroutine. A warning may quote a traced file's path or symbols.
func (s *Session) warn(warning *diag.Diagnostic) {
	if !s.NoWarnings {
		fmt.Fprintf(s.Stderr, "%s\n", values.AppendEscaped(nil, []byte(warning.Error()), "\n\t"))
	}
}

// warnf gives one line.
func (s *Session) warnf(format string, args ...any) {
	s.warn(diag.Warnf(diag.Span{}, "%s", values.Printable(fmt.Sprintf(format, args...))))
}

// notef says something that only -v asks for.
func (s *Session) notef(format string, args ...any) {
	if s.Verbose {
		fmt.Fprintln(s.Stderr, values.Printable(fmt.Sprintf(format, args...)))
	}
}
