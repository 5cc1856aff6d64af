package store

import "os"

// The bounds of the cache, which starts afresh when it is full.
const (
	maxCachedNames     = 1 << 16
	maxCachedBytes     = 64 << 20
	maxCachedProcesses = 2048
)

// CacheMode says how long names are kept and who shares them. It never changes a name.
type CacheMode uint8

// The values of the cache_user_symbols setting.
const (
	// PerPID keeps names for each process apart, until it has exited.
	PerPID CacheMode = iota
	// PerProgram shares a file's names among all processes that map it.
	PerProgram
	// NoCache looks every name up again.
	NoCache
)

// DefaultCacheMode is PerProgram when ASLR is off, and PerPID otherwise.
func DefaultCacheMode() CacheMode {
	if aslr, _ := os.ReadFile("/proc/sys/kernel/randomize_va_space"); string(aslr) == "0\n" {
		return PerProgram
	}
	return PerPID
}

type nameCache struct {
	mode CacheMode
	// byOwner is keyed by pid, or by zero when names are shared.
	byOwner        map[int]map[Frame]Name
	entries, bytes int
	hits, misses   uint64
}

func (c *nameCache) owner(pid int) int {
	if c.mode == PerPID {
		return pid
	}
	return 0
}

func (c *nameCache) get(pid int, frame Frame) (Name, bool) {
	name, ok := c.byOwner[c.owner(pid)][frame]
	if ok {
		c.hits++
	} else {
		c.misses++
	}
	return name, ok
}

func (c *nameCache) put(pid int, frame Frame, name Name) {
	if c.mode == NoCache {
		return
	}
	if c.byOwner == nil || c.entries == maxCachedNames || c.bytes > maxCachedBytes || len(c.byOwner) > maxCachedProcesses {
		c.reset()
	}
	owner := c.owner(pid)
	if c.byOwner[owner] == nil {
		c.byOwner[owner] = map[Frame]Name{}
	}
	c.byOwner[owner][frame] = name
	c.entries++
	c.bytes += name.bytes()
}

func (c *nameCache) reset() { c.byOwner, c.entries, c.bytes = map[int]map[Frame]Name{}, 0, 0 }

// ForgetNames empties the cache.
func (s *Store) ForgetNames() { s.cache.reset() }

// ForgetProcess drops the names that were kept for a process alone.
func (s *Store) ForgetProcess(pid int) {
	if c := &s.cache; c.mode == PerPID {
		for _, name := range c.byOwner[pid] {
			c.entries, c.bytes = c.entries-1, c.bytes-name.bytes()
		}
		delete(c.byOwner, pid)
	}
}
