package values

import (
	"os/user"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/strftime"
	"sonde/usym/procfs"
)

// A Renderer turns values into text. It looks up and remembers what they stand for.
// It is for one goroutine.
type Renderer struct {
	Config *config.Config
	// Stacks may be nil if no value is a stack or a user symbol.
	Stacks *stacks.Service
	Kernel *ksyms.Table
	// Terminal makes traced text harmless to one.
	Terminal bool
	// ForProfile keeps the rows of the names mode apart by their offsets, since a profile has addresses.
	ForProfile bool
	// Warn is told, once, why kernel symbols cannot be had.
	Warn           func(message string)
	warnedOfKernel bool

	texts                   []string
	literals                map[string]bool
	booted, monotonicOrigin time.Time

	identities textCache[identityQuery]
	usernames  textCache[uint64]
	cgroups    textCache[cgroupQuery]
	// scratch holds text on its way into JSON, and frames holds it on its way into the cache.
	scratch, frames []byte
}

// AddTexts takes all the texts that values refer to by number, and more of the script's own
// strings, which AppendTraced leaves as they are.
func (r *Renderer) AddTexts(texts, literals []string) {
	r.texts = texts
	if r.literals == nil {
		r.literals = map[string]bool{}
	}
	for _, literal := range literals {
		r.literals[literal] = true
	}
}

func (r *Renderer) text(index uint64) string {
	if index >= uint64(len(r.texts)) {
		return ""
	}
	return r.texts[index]
}

// Time returns the moment at which a clock had the given reading.
func (r *Renderer) Time(clock types.Clock, nanoseconds uint64) time.Time {
	if clock == types.TAIClock || clock == types.SoftTAIClock {
		return time.Unix(0, int64(nanoseconds))
	}
	origin, id := &r.booted, int32(unix.CLOCK_BOOTTIME)
	if clock == types.MonotonicClock { // It stands still during a suspend.
		origin, id = &r.monotonicOrigin, unix.CLOCK_MONOTONIC
	}
	if origin.IsZero() {
		*origin = procfs.Origin(id)
	}
	return origin.Add(time.Duration(nanoseconds))
}

func (r *Renderer) appendTimestamp(dst []byte, v Value) []byte {
	return strftime.Append(dst, r.text(v.Member(0).Word()), r.Time(types.Clock(v.Member(1).Word()), v.Member(2).Word()))
}

// username is empty for an id that has none.
func (r *Renderer) username(id uint64) string {
	return r.usernames.get(id, func() string {
		if found, err := user.LookupId(strconv.FormatUint(id, 10)); err == nil {
			return found.Username
		}
		return ""
	})
}

// A textCache keeps texts up to a total size, and then starts afresh. Its zero value is ready.
// An LRU cache would bound their number, which says little of the size of stacks.
type textCache[K comparable] struct {
	texts map[K]string
	bytes int
}

const (
	cacheBytes = 8 << 20
	// entryBytes is about what an entry costs beside its text.
	entryBytes = 64
)

func (c *textCache[K]) get(key K, compute func() string) string {
	text, known := c.texts[key]
	if known {
		return text
	}
	text = compute()
	if c.texts == nil || c.bytes > cacheBytes {
		c.texts, c.bytes = map[K]string{}, 0
	}
	c.texts[key] = text
	c.bytes += len(text) + entryBytes
	return text
}
