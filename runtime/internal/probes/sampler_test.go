package probes

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spinUntilHit keeps the process on a CPU. The limit only ends a test that has failed.
func (c *hitCounter) spinUntilHit() {
	c.t.Helper()
	for limit := time.Now().Add(time.Minute); c.hits() == 0; {
		if time.Now().After(limit) {
			c.t.Fatal("the probe never fired")
		}
	}
}

func TestClocksFireOnlyOnceStarted(t *testing.T) {
	for _, pattern := range []string{"profile:hz:199", "profile:ms:5", "software:cpu-clock:5000000"} {
		t.Run(pattern, func(t *testing.T) {
			c := newTestSet(t).attach(pattern, counting{})
			getppids(100000)()
			if hits := c.hits(); hits != 0 {
				t.Errorf("got %d samples before StartClocks", hits)
			}
			must(t, c.StartClocks())
			c.spinUntilHit()
		})
	}
}

func TestProfileThatIsTooFast(t *testing.T) {
	s := newTestSet(t)
	s.attach("profile:hz:10000000", counting{}).wantFailure("above sysctl kernel.perf_event_max_sample_rate")
	s.attach("profile:us:1", counting{})
	if want := []string{"The kernel takes a sample only every 10µs, so the others are lost"}; !slices.Equal(s.warnings, want) {
		t.Errorf("got the warnings %q", s.warnings)
	}
}

func TestCounterPatterns(t *testing.T) {
	s := newTestSet(t)
	s.wantProbes("software:m*-faults:10", "software:major-faults:", "software:minor-faults:")
	s.wantProbes("hardware:cache-*", "hardware:cache-misses:", "hardware:cache-references:")
	s.wantProbes("software:cycles*")
	s.wantMissing("software:page-fault", "did you mean 'page-faults'?")
	s.wantMissing("hardware:instruction", "did you mean 'instructions'?")
	if count := s.targets("software:faults:7")[0].Count; count != 7 {
		t.Errorf("the count is %d, want 7", count)
	}
}

func TestSoftwareCounterFires(t *testing.T) {
	const pages = 64
	c := newTestSet(t).attach("software:page-faults:1", counting{})
	memory, err := unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	must(t, err)
	before := c.hits()
	for page := range slices.Chunk(memory, os.Getpagesize()) {
		page[0] = 1
	}
	if got := c.hits() - before; got < pages {
		t.Errorf("got %d faults for %d pages", got, pages)
	}
	must(t, unix.Munmap(memory))
}

func TestHardwareCounterFiresOrIsRefused(t *testing.T) {
	if c := newTestSet(t).attach("hardware:cycles", counting{}); c.Failures != nil {
		c.wantFailure("this machine has no such counter")
	} else {
		c.spinUntilHit()
	}
}

var watched atomic.Uint64

func TestWatchpoint(t *testing.T) {
	address := uint64(uintptr(unsafe.Pointer(&watched)))
	s := newTestSet(t)
	s.choose(os.Getpid())
	s.attach(fmt.Sprintf("watchpoint:%#x:8:w", address+1), counting{}).wantFailure("must be a multiple of the length")

	c := s.attach(fmt.Sprintf("watchpoint:%#x:8:w", address), counting{})
	watched.Store(watched.Load() + 1)
	watched.Store(watched.Load() + 1)
	c.Unwatch(address)
	watched.Store(0)
	if got := c.hits(); got != 2 {
		t.Errorf("got %d hits, want one for each of two writes", got)
	}
}
