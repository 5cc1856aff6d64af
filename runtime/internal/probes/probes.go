// Package probes finds the places that an attach point names, describes their arguments,
// and attaches programs to them. Each probe type is one provider.
package probes

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"sonde/bpf/features"
	"sonde/bpf/loader"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/kerneltypes"
	"sonde/runtime/internal/ksyms"
	"sonde/usym/elffile"
)

// A provider implements one probe type that the kernel triggers.
type provider interface {
	// expand returns the targets that match, in order of name.
	expand(point probe.AttachPoint) ([]probe.Target, error)
	// attach loads the job's program and attaches it to each of the job's targets.
	attach(job *job) error
}

// A describer is a provider whose targets have typed arguments.
type describer interface {
	signature(target probe.Target) (probe.Signature, error)
	// declarations spells each argument in C, for a listing.
	declarations(target probe.Target) ([]string, error)
}

var _ = []describer{tracepoint{}, rawTracepoint{}, kprobe{}, fentry{}, uprobe{}, staticProbe{}, iterator{}}

// Options is what the providers need to know of a run.
type Options struct {
	Features *features.Set
	Types    *kerneltypes.Types
	Symbols  *ksyms.Table
	// PIDs are the processes of -p or -c, and PID is the first, or 0. Files are looked for as it sees them.
	PIDs []int
	PID  int
	// Processes returns those that are traced now, if the flags choose any. A file of any is a file of the target.
	Processes func() []int
	// InContainers says that a name or an absolute path never means a file of the machine itself.
	InContainers bool
	// Suspended reports whether that is the command of -c, and has not begun to run.
	Suspended func() bool
	// Command is that of -c.
	Command string
	// OnlyPID limits uprobes, USDTs and watchpoints to those of PIDs.
	OnlyPID bool
	Loader  *loader.Loader
	// DebugFolders are further places for separate debug files.
	DebugFolders []string
	// TraceableFunctions names a file to use in place of available_filter_functions.
	TraceableFunctions string
	Unsafe             bool
	Warn               func(*diag.Diagnostic)
}

// A Set is the providers of one run.
type Set struct {
	Options
	// Searching is held by Offer, and by whatever looks for targets on another goroutine, as completion does.
	Searching sync.Mutex

	providers map[probe.Kind]provider
	binaries  *binaries
	callers   *callers
	requests  requestServer
	warned    map[string]bool
	// literal has the points whose stars have turned out to be C++'s own.
	literal map[probe.AttachPoint]bool
	// groups counts the numbers that newGroup has given.
	groups uint32
	// lateSemaphores has the USDTs whose gaps have been reported, on the goroutine of requests.
	lateSemaphores sync.Map
	traceable      func() (functionList, error)
}

// New returns the providers. They read nothing until they are used.
func New(options Options) *Set {
	s := new(Set)
	s.open(options)
	return s
}

// Reopen closes the set, and starts over for other processes.
func (s *Set) Reopen(options Options) {
	s.Close()
	s.open(options)
}

func (s *Set) open(options Options) {
	*s = Set{Options: options, warned: map[string]bool{}, literal: map[probe.AttachPoint]bool{}}
	s.binaries = &binaries{Options: &s.Options, found: map[string][]*Binary{}}
	s.callers = &callers{Set: s, files: binaries{Options: &s.Options}, groups: map[uint32]*callerGroup{}}
	s.traceable = sync.OnceValues(s.readTraceable)
	s.providers = map[probe.Kind]provider{
		probe.Profile:       profile{},
		probe.Software:      softwareCounters(),
		probe.Hardware:      hardwareCounters(),
		probe.Watchpoint:    watchpoint{s},
		probe.Tracepoint:    tracepoint{s},
		probe.RawTracepoint: rawTracepoint{s},
		probe.Kprobe:        kprobe{s, false},
		probe.Kretprobe:     kprobe{s, true},
		probe.Fentry:        fentry{s, false},
		probe.Fexit:         fentry{s, true},
		probe.Uprobe:        uprobe{s, false},
		probe.Uretprobe:     uprobe{s, true},
		probe.USDT:          staticProbe{uprobe{s, false}},
		probe.Threads:       threads{s},
		probe.Tasks:         threads{s},
		probe.Iter:          iterator{s},
	}
}

// Close releases the files that targets refer to.
func (s *Set) Close() {
	s.StopServing()
	s.callers.files.close()
	s.binaries.close()
}

// warnOnce gives at most one warning about a subject.
func (s *Set) warnOnce(subject string, warning *diag.Diagnostic) {
	if !s.warned[subject] {
		s.warned[subject] = true
		s.Warn(warning)
	}
}

// InKernel reports whether the kernel triggers probes of a kind. The runtime runs the others itself.
func (s *Set) InKernel(kind probe.Kind) bool { return s.providers[kind] != nil }

// Expand returns the targets of an attach point. An error that wraps fs.ErrNotExist says
// why there are none.
func (s *Set) Expand(point probe.AttachPoint) ([]probe.Target, error) {
	provider := s.providers[point.Kind]
	if provider == nil {
		return nil, nil
	}
	targets, err := s.expandName(provider, point)
	if len(targets) == 0 && err == nil && !point.HasWildcard() && !point.HasAlternatives() && point.Name != "" && !s.binaries.offering {
		return nil, suggestName(provider, point)
	}
	return targets, err
}

// List is Expand for a listing, which has only what can be attached.
func (s *Set) List(point probe.AttachPoint) ([]probe.Target, error) {
	targets, err := s.Expand(point)
	onFunction := slices.Contains([]probe.Kind{probe.Kprobe, probe.Kretprobe, probe.Fentry, probe.Fexit}, point.Kind)
	// Only a name in full is taken without a look at the list.
	inFull := point.Name != "" && (!strings.Contains(point.Name, "*") || point.HasAlternatives())
	if err != nil || !onFunction || !inFull || point.Group == bpfModule {
		return targets, err
	}
	traceable, err := s.traceable()
	return slices.DeleteFunc(targets, func(t probe.Target) bool { return !traceable.has(t.Group, t.Name) }), err
}

// Signature returns a target's typed arguments.
func (s *Set) Signature(target probe.Target) (probe.Signature, error) {
	if d, ok := s.providers[target.Kind].(describer); ok {
		return d.signature(target)
	}
	return probe.Signature{}, nil
}

// Declarations spells a target's arguments in C.
func (s *Set) Declarations(target probe.Target) ([]string, error) {
	if d, ok := s.providers[target.Kind].(describer); ok {
		return d.declarations(target)
	}
	return nil, nil
}

// Unfiltered reports whether the script exempts a target from -p, --follow and --cgroup.
func Unfiltered(target probe.Target) bool { return target.Label == "unfiltered" }

// ListedName returns a target as -l shows it, with a count left for the user to fill in.
func (s *Set) ListedName(target probe.Target) string {
	switch target.Kind {
	case probe.Software, probe.Hardware, probe.Profile, probe.Interval:
		target.Count = 0
		return target.String() + ":"
	case probe.Uprobe, probe.Uretprobe:
		if target.Group == cppGroup && strings.HasPrefix(target.Name, "_Z") && !strings.Contains(target.Name, ".") {
			target.Name = strconv.Quote(elffile.Demangle(target.Name))
		} else if path, isRust := elffile.RustPath(target.Name); isRust {
			target.Name = strconv.Quote(path)
		} else if strings.Contains(target.Name, "::") {
			target.Name = strconv.Quote(target.Name)
		}
	}
	return target.String()
}
