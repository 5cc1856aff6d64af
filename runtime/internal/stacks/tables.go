package stacks

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"sonde/bpf/walker"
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

// touch notes a new stack through some files.
func (t *tables) touch(frames []walker.Frame) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, frame := range frames {
		t.loaded.Get(frame.File)
	}
}

// load takes over the files of a compilation.
func (t *tables) load(key uint64, c compilation) {
	turn, done := t.compilingLarge, func() {}
	if c.image.Size() <= smallFile {
		t.small.Add(1)
		turn, done = t.compilingSmall, func() {
			t.small.Add(-1)
			signal(t.smallDone)
		}
	}
	go func() {
		defer done()
		defer c.close()
		turn <- struct{}{}
		var table walker.Table
		if !t.closed.Load() {
			table = c.compile()
		}
		<-turn
		t.install(key, table, c.image.Path)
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
		key, _, _ := t.loaded.GetOldest()
		evicted = t.remove(key, evicted)
	}
	return evicted
}

// remove adds a key to those to drop, if it has a table.
func (t *tables) remove(key uint64, evicted []uint64) []uint64 {
	freed, _ := t.loaded.Peek(key)
	if t.loaded.Remove(key); freed == 0 {
		return evicted
	}
	t.bytes -= freed
	t.evictions++
	t.loading[key] = true
	return append(evicted, key)
}

// evict drops the chosen tables, and does not wait for the kernel.
func (t *tables) evict(chosen func(key uint64) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var evicted []uint64
	for _, key := range t.loaded.Keys() {
		// Those on their way out count as loading, and must leave room for others.
		if len(evicted) < maxLoading/2 && chosen(key) {
			evicted = t.remove(key, evicted)
		}
	}
	if evicted != nil && !t.closed.Load() {
		t.installing.Go(func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.drop(evicted)
		})
	}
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

func (t *tables) counters() []counter {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return []counter{
		{"tables.loaded", t.loads}, {"tables.evicted", t.evictions}, {"tables.failed", t.failures},
		{"tables.requests_throttled", t.throttled}, {"tables.bytes", uint64(t.bytes)},
	}
}
