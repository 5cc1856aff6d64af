package session

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	trimInterval = 5 * time.Second
	// A silent run has collectOften too, but Go is slow to give back what that frees.
	silentTrimInterval = time.Minute
	leastGarbage       = 2 << 20
)

// collectOften is for a run that allocates little once it has started. Its peak counts against a container's limit.
func collectOften() {
	const growthPercent = 15
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}

// A heapTrimmer gives garbage back to the system in a long run. Left to itself, Go's collector
// would let the heap creep up to twice the symbol tables, and keep what compiling rules took.
type heapTrimmer struct {
	due time.Time
	// allocated is the total of all allocations at the last collection.
	allocated uint64
}

// poll collects once an eighth of the live heap has been allocated, which bounds its cost by that of allocating.
func (t *heapTrimmer) poll(interval time.Duration) {
	now := time.Now()
	if t.due.IsZero() {
		t.due = now.Add(interval)
	}
	if now.Before(t.due) {
		return
	}
	t.due = now.Add(interval)
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	if allocated, live := heap[0].Value.Uint64(), heap[1].Value.Uint64(); allocated-t.allocated > max(leastGarbage, live/8) {
		t.allocated = allocated
		go debug.FreeOSMemory()
	}
}
