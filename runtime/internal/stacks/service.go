// Package stacks is user space's side of ustack, kstack and usym. It receives each distinct
// stack from the kernel, finishes the walks that arrive as snapshots, feeds the kernel's
// walker with rules, and turns an identity into named frames.
//
//	intake -> assembler -> known -> namer
//	              |-- snapshotWalker, threadWalker
//	              |-- processes, runtimeSet, ruleLoader -> tables
//
// The intake and the tables have goroutines and locks of their own, so that a burst of snapshots
// survives slow work elsewhere. The other parts share files that are not safe for concurrent use.
// They have no locks, and the Service lets one goroutine at a time reach them.
package stacks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"runtime"
	"sync"
	"time"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/runtime/internal/beat"
	"sonde/runtime/internal/ksyms"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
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
	// AboutTarget says that the script picks out the command by its cpid, so that the runtimes of running processes are left until a stack needs them.
	AboutTarget bool
	// Family, unless nil, lists the target and its present descendants.
	Family func() []int
	// Interactive says that a later unit may depend on the stacks of earlier ones.
	Interactive bool
	// Unhurried says that the run is long, and that its stacks are few. They and the processes' records are then read
	// once a second, or when the kernel sends a snapshot, which it does at a file that sonde has yet to open.
	Unhurried bool
	// Sparing is that of store.Options.
	Sparing bool
	// Warn may be called from any goroutine.
	Warn func(message string)
}

// Needs is what the programs of a unit call in the walker's library.
type Needs struct {
	UserStacks, UserSymbols, KernelStacks, NamespacedPIDs bool
	// Threads is set by a threads probe, and ThreadStacks if that takes user stacks.
	Threads, ThreadStacks bool
	// Exact says that the kernel must finish walks. With OwnStacks some of those are of sonde itself,
	// and with OtherProcesses of processes that Family does not list.
	Exact, OwnStacks, OtherProcesses bool
	// TailCalls says that a runtime's step can be added to the programs after they have been loaded.
	TailCalls bool
}

// A Service is safe for concurrent use.
type Service struct {
	options *Options
	walker  *walker.Walker
	// arrived wakes the goroutine that assembles stacks.
	arrived chan struct{}
	closing chan struct{}
	running sync.WaitGroup

	mu         sync.Mutex
	triedTypes bool
	// intake is nil until a unit takes stacks.
	intake    *intake
	known     *known
	processes *processes
	runtimes  *runtimeSet
	rules     *ruleLoader
	snapshots *snapshotWalker
	assembler *assembler
	namer     *namer
}

var modes = map[config.Unwind]walker.Mode{
	config.UnwindAuto: walker.Auto, config.UnwindUser: walker.User, config.UnwindFP: walker.FramePointers,
}

// The slow samples of fewCPUs need no more than half the usual buffer, all of which is resident.
const fewCPUs = 16

// New gives the walker's library to the loader. It starts nothing until Prepare asks for it.
func New(options Options) (*Service, error) {
	settings := options.Config
	bufferBytes := settings.StackBufferBytes
	if options.Unhurried && bufferBytes == config.Default().StackBufferBytes && runtime.NumCPU() <= fewCPUs {
		bufferBytes /= 2
	}
	w, err := walker.New(options.Loader, walker.Options{
		Mode:             modes[settings.Unwind],
		MaxDepth:         uint32(settings.MaxStackDepth),
		MaxSnapshotBytes: uint32(settings.MaxSnapshotBytes),
		BufferBytes:      1 << bits.Len(uint(bufferBytes-1)),
		Unhurried:        options.Unhurried,
		TaskRegisters:    options.Features.Has(features.TaskRegisters),
	})
	if err != nil {
		return nil, err
	}
	s := &Service{options: &options, walker: w, arrived: make(chan struct{}, 1), closing: make(chan struct{})}
	code, kernel := newCodeFiles(w), &kernelFrames{options: s.options}
	s.known = newKnown()
	s.processes = &processes{walker: w, options: s.options, code: code, uprobes: newUprobes()}
	s.runtimes = &runtimeSet{walker: w, options: s.options, code: code}
	s.rules = &ruleLoader{walker: w, options: s.options, processes: s.processes, runtimes: s.runtimes, lock: &s.mu}
	s.snapshots = newSnapshotWalker(w, settings.MaxStackDepth, s.processes, s.runtimes, s.rules)
	s.assembler = &assembler{
		walker: w, options: s.options, known: s.known, kernel: kernel, processes: s.processes, runtimes: s.runtimes,
		rules: s.rules, snapshots: s.snapshots, threads: &threadWalker{snapshots: s.snapshots, runtimes: s.runtimes},
	}
	s.namer = &namer{known: s.known, processes: s.processes, kernel: kernel, runtimes: s.runtimes}
	return s, nil
}

// Prepare sets up what a unit needs. Call it before the unit's programs are loaded.
func (s *Service) Prepare(needs Needs) error {
	s.mu.Lock()
	if err := s.prepareKernel(needs); err != nil {
		s.mu.Unlock()
		return err
	}
	readFiles := func() {
		defer s.mu.Unlock()
		if needs.namesUserCode() && !s.processes.started() {
			s.startProcesses()
		}
		if needs.UserStacks {
			s.rules.start()
		}
	}
	// That takes about as long as the verifier, and whatever needs it waits for the lock.
	if needs.TailCalls {
		go readFiles()
	} else {
		readFiles()
	}
	return nil
}

func (n Needs) namesUserCode() bool { return n.UserStacks || n.ThreadStacks || n.UserSymbols }

func (s *Service) prepareKernel(needs Needs) error {
	walks := needs.UserStacks || needs.ThreadStacks
	user := needs.namesUserCode()
	if needs.KernelStacks {
		s.options.KernelSymbols.Preload()
	}
	if (user || needs.NamespacedPIDs || needs.Threads) && !s.triedTypes {
		s.triedTypes = true
		if err := s.walker.UseTypes(s.options.Types); err != nil && user {
			s.options.Warn(fmt.Sprintf("user stacks are walked only from snapshots, and only in uprobes and in samples of user code: %v", err))
		}
	}
	if needs.Threads && !s.walker.Keys() {
		return errors.New("threads probes need the kernel's types, and sonde cannot read tasks by them")
	}
	if err := s.rules.prepareExact(needs); err != nil {
		return err
	}
	if (user || needs.KernelStacks) && s.intake == nil {
		if err := s.startIntake(); err != nil {
			return err
		}
	}
	if walks {
		return s.runtimes.start()
	}
	return nil
}

func (s *Service) startIntake() error {
	reader, err := s.walker.NewReader()
	if err != nil {
		return err
	}
	s.intake = newIntake(reader)
	if err := s.intake.start(s.arrived); err != nil {
		return err
	}
	interval := readInterval
	if s.isUnhurried() {
		interval = unhurriedInterval
	}
	s.running.Go(func() { s.assembleInBackground(interval) })
	return nil
}

// isUnhurried needs tables, without which no snapshot tells of a new file, and no script that waits for them.
func (s *Service) isUnhurried() bool {
	return s.options.Unhurried && s.walker.Tables() && !s.rules.exact
}

func (s *Service) startProcesses() {
	records := s.processes.start(s.rules.onMapping, s.isUnhurried())
	if s.isUnhurried() {
		s.processes.history.Defers = func(path string) bool { return !s.runtimes.isLibrary(path) }
	}
	if records == nil {
		return
	}
	s.running.Go(func() {
		for records.Wait() {
			s.mu.Lock()
			s.processes.sync()
			s.mu.Unlock()
		}
	})
}

// signal wakes whoever waits on a channel of capacity one, now or next.
func signal(waiting chan struct{}) {
	select {
	case waiting <- struct{}{}:
	default:
	}
}

const (
	// readInterval is the longest that a stack waits for which the kernel has not woken sonde.
	readInterval, unhurriedInterval = 100 * time.Millisecond, time.Second
	expiryInterval                  = 500 * time.Millisecond
	// perfMapInterval is short, since an exact stack is lost while its perf map has entries that sonde has not seen.
	perfMapInterval = 5 * time.Millisecond
)

func (s *Service) assembleInBackground(interval time.Duration) {
	tick := time.NewTimer(beat.Next(interval))
	defer tick.Stop()
	for expired := time.Now(); ; {
		var perfMapsDue <-chan time.Time
		s.mu.Lock()
		if s.rules.exact && s.processes.perfMaps.Refresh() {
			s.sync()
			perfMapsDue = time.After(perfMapInterval)
		}
		s.mu.Unlock()
		select {
		case <-perfMapsDue:
		case <-s.closing:
			return
		case <-s.arrived:
			s.Sync()
		case now := <-tick.C:
			if tick.Reset(beat.Next(interval)); now.Sub(expired) < expiryInterval {
				s.Sync()
			} else {
				expired = now
				s.expire()
			}
		}
	}
}

// expire is Sync, and lets go of what has fallen out of use.
func (s *Service) expire() {
	now := procfs.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes.sync()
	s.sync()
	s.processes.expire(now)
	if s.runtimes.collectCodes() {
		s.assembler.threads.forgetSent()
	}
	s.snapshots.freeIdleRules()
	if s.isUnhurried() {
		s.rules.dropUnused()
	}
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
	if len(arrivals) > 0 {
		s.processes.sync()
	}
	for _, a := range arrivals {
		s.assembler.assemble(a)
		a.recycle()
	}
	if s.processes.perfMaps.Publish() {
		signal(s.arrived)
	}
}

// AddUprobe tells of a place where the probe with this id fires. The file's frames then have
// names even if their process left no record. The caller keeps its own hold on image.
func (s *Service) AddUprobe(probe uint32, image *elffile.File, offset uint64, onReturn bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.processes.started() {
		return nil
	}
	return s.processes.uprobes.add(probe, image, offset, onReturn, s.rules.preload)
}

// AwaitRules waits until the kernel has the rules of the small files that were preloaded,
// so that a burst of first events does not depend on snapshots. If stacks are to be exact, it
// waits for all the rules of the traced processes. Call it before the probes go live.
func (s *Service) AwaitRules() { s.rules.awaitPreloaded() }

// Require returns when the kernel has the rules of a file that a thread is about to map, or cannot be given them.
func (s *Service) Require(thread int, opened *os.File) { s.rules.awaitOpened(thread, opened) }

// AwaitNames waits for the debug files that are being downloaded, or until ctx ends.
// If terminal is not nil, it shows the progress.
func (s *Service) AwaitNames(ctx context.Context, terminal io.Writer) {
	s.mu.Lock()
	s.sync()
	files := s.processes.files
	s.mu.Unlock()
	if files != nil {
		files.AwaitDownloads(ctx, terminal)
	}
}

// Close stops the service, and reports what it had to drop.
func (s *Service) Close() error {
	close(s.closing)
	s.mu.Lock()
	reportLosses(s.walker, s.known, s.options.Warn)
	intake := s.intake
	s.intake = nil
	s.processes.close()
	s.mu.Unlock()
	s.running.Wait()
	s.rules.tables.close()
	return errors.Join(intake.close(), s.walker.Close())
}
