package stacks

import (
	"debug/elf"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes/golang"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/python"
	"sonde/usym/store"
	"sonde/usym/unwind"
)

const (
	// A process may ask for requestBurst tables at once, and then one each requestInterval.
	requestBurst    = 64
	requestInterval = 100 * time.Millisecond
	maxRequesters   = 4096
	// maxCompiling bounds the memory of compiling, and maxLoading the files that wait for it.
	maxCompiling = 2
	maxLoading   = 128
	// The rules of a file up to smallFile take a few milliseconds. They do not queue behind larger ones.
	smallFile = 8 << 20
	// Loading the rules of small files may add this much CPU time to the start, and this much time.
	maxPreloadWork, maxPreloadWait = 300 * time.Millisecond, 5 * time.Second
)

// tables keeps the kernel's walker supplied with rules, within a budget. The least recently
// used table is the one whose file has gone longest without a new stack.
type tables struct {
	walker *walker.Walker
	budget int
	warn   func(string)

	compilingSmall, compilingLarge chan struct{}
	installing                     sync.WaitGroup
	closed                         atomic.Bool
	warnOnce                       sync.Once

	mu sync.Mutex
	// loaded has each table's size, or zero for a file whose table cannot be loaded.
	loaded  *simplelru.LRU[uint64, int]
	loading map[uint64]bool
	// changed is broadcast when a key leaves loading.
	changed sync.Cond
	// small counts the small files among those, and smallDone is signalled as each ends.
	small     atomic.Int32
	smallDone chan struct{}
	bytes     int
	// spentUntil is, for each process, the time by which its past requests will be paid off.
	spentUntil *simplelru.LRU[int, time.Time]

	loads, evictions, failures, throttled uint64
}

func newTables(w *walker.Walker, budget int, warn func(string)) *tables {
	t := &tables{
		walker: w, budget: budget, warn: warn, loading: map[uint64]bool{}, smallDone: make(chan struct{}, 1),
		compilingSmall: make(chan struct{}, maxCompiling), compilingLarge: make(chan struct{}, 1),
	}
	t.changed.L = &t.mu
	// NewLRU fails only for a size below one.
	t.loaded, _ = simplelru.NewLRU[uint64, int](walker.MaxTables, nil)
	t.spentUntil, _ = simplelru.NewLRU[int, time.Time](maxRequesters, nil)
	return t
}

// request has a file's rules loaded in the background, unless they are there already or the
// process has asked for too many. A pid of zero is sonde's own request, and has no limit.
func (s *Service) request(file *store.File, pid int) {
	interpreter := s.interpreter(file)
	if s.tables == nil || file == nil {
		return
	}
	key := s.code.key(file)
	if key == 0 || !s.tables.admit(key, pid, time.Now()) {
		return
	}
	image, err := file.Open()
	if err != nil {
		s.tables.abandon(key)
		return
	}
	// The debug file is opened now: later, the store's lock may be held for a whole burst of snapshots.
	s.tables.load(key, image, file.OpenDebug(), interpreter, s.exact.wanted)
}

// admit reports whether the caller is to load the table.
func (t *tables) admit(key uint64, pid int, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, loaded := t.loaded.Get(key); loaded || t.loading[key] {
		return false
	}
	spent, _ := t.spentUntil.Get(pid)
	if spent.Before(now) {
		spent = now
	}
	if len(t.loading) >= maxLoading || pid != 0 && spent.Sub(now) >= requestBurst*requestInterval {
		t.throttled++
		return false
	}
	t.spentUntil.Add(pid, spent.Add(requestInterval))
	t.loading[key] = true
	return true
}

func (t *tables) abandon(key uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLoading(key)
}

func (t *tables) endLoading(key uint64) {
	delete(t.loading, key)
	t.changed.Broadcast()
}

// await waits while a condition holds, which is tested under the lock.
func (t *tables) await(while func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !t.closed.Load() && while() {
		t.changed.Wait()
	}
}

func (t *tables) touch(key uint64) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.loaded.Get(key)
	}
}

// load takes over image and its debug file, which may be nil. infer adds rules for the code that has none.
func (t *tables) load(key uint64, image, debug *elffile.File, interpreter *python.Interpreter, infer bool) {
	turn, done := t.compilingLarge, func() {}
	if image.Size() <= smallFile {
		t.small.Add(1)
		turn, done = t.compilingSmall, func() {
			t.small.Add(-1)
			signal(t.smallDone)
		}
	}
	go func() {
		defer done()
		defer image.Close()
		if debug != nil {
			defer debug.Close()
		}
		turn <- struct{}{}
		var table walker.Table
		if !t.closed.Load() {
			table = compile(image, debug, infer)
		}
		if interpreter != nil {
			table.MarkInterpreter(interpreter.Start, interpreter.End)
		}
		<-turn
		t.install(key, table, image.Path)
	}()
}

// awaitSmall is bounded by work rather than by time: a busy machine is where snapshots are
// likeliest to find no room, so there sonde starts later instead.
func (t *tables) awaitSmall() {
	enough := workDone() + maxPreloadWork
	for deadline := time.After(maxPreloadWait); t.small.Load() > 0 && workDone() < enough; {
		select {
		case <-t.smallDone:
		case <-deadline:
			return
		}
	}
}

// workDone returns the CPU time that sonde has used.
func workDone() time.Duration {
	var used unix.Timespec
	unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) //nolint:errcheck // this clock always exists
	return time.Duration(used.Nano())
}

func compile(image, debug *elffile.File, infer bool) walker.Table {
	var holdDebug func() *elffile.File
	if debug != nil {
		holdDebug = debug.Hold
	}
	rules := cfi.New(image, holdDebug, golang.Rules)
	rows := rules.Rows()
	if infer {
		rows = unwind.Infer(rules, rows)
	}
	// The two types of row are alike, and a copy would take megabytes for a large file.
	table := walker.Table{Rows: unsafe.Slice((*walker.Row)(unsafe.Pointer(&rows[0])), len(rows))}
	for _, segment := range image.Segments {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			table.CodeOffset = segment.Off
			break
		}
	}
	return table
}

func (t *tables) install(key uint64, table walker.Table, path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Load() {
		return
	}
	t.installing.Add(1)
	defer t.installing.Done()
	size := table.Size()
	var err error
	if size > t.budget {
		size, err = 0, fmt.Errorf("they take %d bytes, more than unwind_table_bytes", size)
	} else {
		t.drop(t.makeRoom(size))
		t.unlocked(func() { err = t.walker.LoadTable(key, table) })
	}

	t.endLoading(key)
	if err != nil {
		t.failures++
		t.bytes, size = t.bytes-size, 0
		t.warnOnce.Do(func() {
			t.warn(fmt.Sprintf("stacks through %q are walked from snapshots, as its rules cannot be loaded: %v", path, err))
		})
	} else {
		t.loads++
	}
	t.loaded.Add(key, size)
	// Tables that were loaded side by side could not make room by evicting each other.
	t.drop(t.makeRoom(0))
}

// makeRoom charges a new table to the budget, and returns the tables to drop. They count
// as loading until then, so that none is loaded again just before its removal.
func (t *tables) makeRoom(size int) (evicted []uint64) {
	t.bytes += size
	for t.loaded.Len() > 0 && (t.bytes > t.budget || t.loaded.Len() >= walker.MaxTables-maxLoading) {
		key, freed, _ := t.loaded.RemoveOldest()
		if freed > 0 {
			t.bytes -= freed
			t.evictions++
			t.loading[key] = true
			evicted = append(evicted, key)
		}
	}
	return evicted
}

func (t *tables) drop(evicted []uint64) {
	for _, key := range evicted {
		t.unlocked(func() { _ = t.walker.DropTable(key) }) // it fails only for a table that is not there
		t.endLoading(key)
	}
}

// unlocked lets go of the lock for a change to the kernel's tables, at which older kernels wait for running programs.
func (t *tables) unlocked(change func()) {
	t.mu.Unlock()
	defer t.mu.Lock()
	change()
}

// close waits only for loads that are talking to the kernel. A compilation is left to be discarded.
func (t *tables) close() {
	if t == nil {
		return
	}
	t.mu.Lock()
	t.closed.Store(true)
	t.changed.Broadcast()
	t.mu.Unlock()
	t.installing.Wait()
}
