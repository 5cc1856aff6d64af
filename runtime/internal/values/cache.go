package values

// A cache keeps values up to a total size, and then starts afresh. Its zero value is ready.
// An LRU cache would bound their number, which says little of the size of stacks.
type cache[K comparable, V any] struct {
	values map[K]V
	bytes  int
}

const (
	cacheBytes = 8 << 20
	// entryBytes is about what an entry costs beside its value.
	entryBytes = 64
)

func (c *cache[K, V]) get(key K, compute func() (value V, bytes int)) V {
	if value, known := c.values[key]; known {
		return value
	}
	value, bytes := compute()
	if c.values == nil || c.bytes > cacheBytes {
		c.values, c.bytes = map[K]V{}, 0
	}
	c.values[key] = value
	c.bytes += bytes + entryBytes
	return value
}
