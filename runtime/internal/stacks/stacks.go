// Package stacks is user space's side of ustack, kstack and usym. It receives each distinct
// stack from the kernel, finishes the walks that arrive as snapshots, feeds the kernel's
// walker with rules, and turns an identity into named frames.
//
// Two goroutines run in the background. One only empties the kernel's buffer, so that a burst
// of snapshots survives slow work elsewhere. The other settles what has arrived: it applies
// the side-band records, then ties each frame to its file while the file can still be had.
// Names are looked up later, when a stack is printed.
package stacks

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"time"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/runtimes/golang"
	"sonde/runtime/internal/sideband"
	"sonde/usym/elffile"
	"sonde/usym/perfmap"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/store"
)

// Options is what the service needs of a run.
type Options struct {
	Config        *config.Config
	Loader        *loader.Loader
	Features      *features.Set
	Types         *ktypes.Kernel
	KernelSymbols *ksyms.Table
	// DebugFolders are searched for separate debug files.
	DebugFolders []string
	// Target is the process of -c or -p, or zero.
	Target int
	// TargetIsChild says that it is that of -c.
	TargetIsChild bool
	// OnlyTarget says that no other process has events, so that none is read in, but for those that Family lists.
	OnlyTarget bool
	// Family, unless nil, lists the target and its present descendants.
	Family func() []int
	// PythonLines gives Python frames their files and lines even without show_debug_info.
	PythonLines bool
	// Interactive says that a later unit may depend on the stacks of earlier ones.
	Interactive bool
	// Warn may be called from any goroutine.
	Warn func(message string)
}

// Needs is what the programs of a unit call in the walker's library.
type Needs struct {
	UserStacks, UserSymbols, KernelStacks, NamespacedPIDs bool
	// Visits is set by a threads probe, and VisitedStacks if that takes user stacks.
	Visits, VisitedStacks bool
	// Exact says that the kernel must finish walks. With OwnStacks some of those are of sonde itself,
	// and with Strangers of processes that Family does not list.
	Exact, OwnStacks, Strangers bool
}

// A Service is safe for concurrent use.
type Service struct {
	options Options
	walker  *walker.Walker
	intake  *intake
	records *sideband.Reader
	// work wakes the goroutine that settles arrivals.
	work    chan struct{}
	closing chan struct{}
	running sync.WaitGroup

	mu         sync.Mutex
	triedTypes bool
	files      *store.Store
	history    *space.History
	code       *codeFiles
	tables     *tables
	pythons    *pythons
	perfMaps   *perfmap.Maps
	probes     map[uint32][]probePlace
	probed     map[*elffile.File]*store.File
	// targetFiles are those that the target had mapped before any unit needed tables.
	targetFiles []*store.File
	exact       exactness
	// finals has the final identities of some provisional ones.
	finals     map[uint64]uint64
	finisher   finisher
	visits     visits
	known      *known
	collecting bool
	counters   counters
	warnKernel sync.Once
}

var modes = map[config.Unwind]walker.Mode{
	config.UnwindAuto: walker.Auto, config.UnwindUser: walker.User, config.UnwindFP: walker.FramePointers,
}

// New gives the walker's library to the loader. It starts nothing until Prepare asks for it.
func New(options Options) (*Service, error) {
	settings := options.Config
	w, err := walker.New(options.Loader, walker.Options{
		Mode:             modes[settings.Unwind],
		MaxDepth:         uint32(settings.MaxStackDepth),
		MaxSnapshotBytes: uint32(settings.MaxSnapshotBytes),
		BufferBytes:      1 << bits.Len(uint(settings.StackBufferBytes-1)),
		TaskRegisters:    options.Features.Has(features.TaskRegisters),
	})
	if err != nil {
		return nil, err
	}
	return &Service{
		options: options, walker: w, known: newKnown(), finals: map[uint64]uint64{},
		probes: map[uint32][]probePlace{}, probed: map[*elffile.File]*store.File{},
		work: make(chan struct{}, 1), closing: make(chan struct{}),
	}, nil
}

// Prepare sets up what a unit needs. Call it before the unit's programs are loaded.
func (s *Service) Prepare(needs Needs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	user := needs.UserStacks || needs.UserSymbols || needs.VisitedStacks
	if needs.KernelStacks {
		s.options.KernelSymbols.Preload()
	}
	if (user || needs.NamespacedPIDs || needs.Visits) && !s.triedTypes {
		s.triedTypes = true
		if err := s.walker.UseTypes(s.options.Types); err != nil && user {
			s.options.Warn(fmt.Sprintf("user stacks are walked only from snapshots, and only in uprobes and in samples of user code: %v", err))
		}
	}
	if needs.Visits && !s.walker.Keys() {
		return errors.New("threads probes need the kernel's types, and sonde cannot read tasks by them")
	}
	if err := s.prepareExact(needs); err != nil {
		return err
	}
	if (user || needs.KernelStacks) && s.intake == nil {
		reader, err := s.walker.NewReader()
		if err != nil {
			return err
		}
		s.intake = newIntake(reader)
		if err := s.intake.start(s.work); err != nil {
			return err
		}
		s.running.Go(s.settleInBackground)
	}
	if settings := s.options.Config; (needs.UserStacks || needs.VisitedStacks) && s.pythons == nil && settings.PythonFrames && s.walker.Keys() && settings.Unwind != config.UnwindFP {
		s.pythons = newPythons()
	}
	if user && s.history == nil {
		s.startHistory()
	}
	if s.exact.wanted {
		s.code.keepsKeys = true
	}
	if needs.UserStacks && s.tables == nil && s.walker.Tables() {
		s.tables = newTables(s.walker, s.options.Config.UnwindTableBytes, s.options.Warn)
		s.preloadTarget()
		if !s.options.OnlyTarget {
			s.preloadLibc()
		}
	}
	return nil
}

func (s *Service) startHistory() {
	settings := s.options.Config
	cache, chosen := map[config.SymbolCache]store.CacheMode{
		config.CachePerPID: store.PerPID, config.CachePerProgram: store.PerProgram, config.CacheNone: store.NoCache,
	}[settings.CacheUserSymbols]
	if !chosen {
		cache = store.DefaultCacheMode()
	}
	s.files = store.New(store.Options{
		Cache: cache, Demangle: settings.CppDemangle, Lines: settings.ShowDebugInfo,
		DebugFolders: s.options.DebugFolders, Warn: s.options.Warn,
		Names: golang.Names, Rules: golang.Rules,
	})
	s.code = newCodeFiles(s.walker)
	if settings.PerfMaps {
		s.perfMaps = perfmap.New(s.options.Warn)
		if s.walker.Keys() {
			s.perfMaps.Watcher = s.walker
		}
	}
	s.history = space.New(s.files, s.openRecords())
	s.history.OnMapping = s.onMapping
	s.history.OnGap = func() {
		s.options.Warn("the kernel dropped records of processes' mappings, so frames of that moment may have no names; raise stack_buffer_bytes")
	}
	if s.options.Target != 0 {
		s.history.Follow(s.options.Target)
	}
	if !s.options.OnlyTarget {
		s.history.FollowAll()
	} else if s.options.Family != nil {
		s.history.FollowListed(s.options.Family)
	}
}

// openRecords returns nil if there are to be no side-band records.
func (s *Service) openRecords() space.Source {
	if !s.options.Config.Sideband {
		return nil
	}
	warn := func(err error) {
		s.options.Warn(fmt.Sprintf("frames of processes that exit may be left unnamed: %v", err))
	}
	records, err := sideband.Open(1<<bits.Len(uint((s.options.Config.StackBufferBytes-1)/config.Default().StackBufferBytes)), warn)
	if err != nil {
		warn(err)
		return nil
	}
	s.records = records
	s.running.Go(func() {
		for records.Wait() {
			s.mu.Lock()
			if s.records != nil {
				s.history.Sync()
			}
			s.mu.Unlock()
		}
	})
	return records
}

// signal wakes whoever waits on a channel of capacity one, now or next.
func signal(waiting chan struct{}) {
	select {
	case waiting <- struct{}{}:
	default:
	}
}

const (
	tidyInterval = 500 * time.Millisecond
	// recordDelay is far more than lies between a record's time and its place in the buffer.
	recordDelay = uint64(time.Second)
)

func (s *Service) settleInBackground() {
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	for {
		select {
		case <-s.nextLookAtPerfMaps():
		case <-s.closing:
			return
		case <-s.work:
			s.Sync()
		case <-tidy.C:
			s.tidy()
		}
	}
}

// tidy lets go of the processes that no record still to come can speak of.
func (s *Service) tidy() {
	now := procfs.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
	if s.history != nil {
		s.history.Forget(now - recordDelay)
		s.freeIdleRules()
	}
	s.perfMaps.Tidy()
}

// Sync takes in every stack of the events that have happened so far.
func (s *Service) Sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
}

func (s *Service) sync() {
	if s.intake == nil {
		return
	}
	arrivals, err := s.intake.take()
	if err != nil {
		s.options.Warn(fmt.Sprintf("cannot read stacks: %v", err))
	}
	if len(arrivals) > 0 && s.history != nil {
		s.history.Sync()
	}
	for _, a := range arrivals {
		s.settle(a)
		a.recycle()
	}
	if s.perfMaps.Publish() {
		signal(s.work)
	}
}

// Close stops the service, and reports what it had to drop.
func (s *Service) Close() error {
	s.reportLosses()
	close(s.closing)
	s.mu.Lock()
	records := s.records
	s.records = nil
	intake := s.intake
	s.intake = nil
	if records != nil {
		records.Close()
	}
	if s.history != nil {
		s.code.close()
		s.files.Close()
		s.perfMaps.Close()
		s.history = nil
	}
	s.mu.Unlock()
	s.running.Wait()
	s.tables.close()
	return errors.Join(intake.close(), s.walker.Close())
}
