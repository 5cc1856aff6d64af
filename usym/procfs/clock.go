package procfs

// BPF programs and perf's records read the kernel's own clocks. In a time namespace, sonde's are ahead of those or behind.

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Shift returns how far sonde's time namespace moves a clock, in nanoseconds.
func Shift(clock int32) int64 { return shifts()[clock] }

var shifts = sync.OnceValue(func() (byClock [unix.CLOCK_TAI + 1]int64) {
	text, _ := os.ReadFile("/proc/self/timens_offsets") // A kernel without time namespaces has none.
	for line := range strings.Lines(string(text)) {
		var name string
		var seconds, nanoseconds int64
		_, _ = fmt.Sscan(line, &name, &seconds, &nanoseconds)
		if clock, ok := map[string]int{"monotonic": unix.CLOCK_MONOTONIC, "boottime": unix.CLOCK_BOOTTIME}[name]; ok {
			byClock[clock] = seconds*1e9 + nanoseconds
		}
	}
	return byClock
})

// KernelTime reads a clock as the kernel does.
func KernelTime(clock int32) int64 {
	var now unix.Timespec
	unix.ClockGettime(clock, &now) //nolint:errcheck // It fails only for a clock that does not exist.
	return now.Nano() - Shift(clock)
}

// Now reads CLOCK_MONOTONIC, the clock of events and side-band records.
func Now() uint64 { return uint64(KernelTime(unix.CLOCK_MONOTONIC)) }

// Origin returns the moment at which one of the kernel's clocks read zero.
func Origin(clock int32) time.Time {
	before, now, after := KernelTime(clock), time.Now().UnixNano(), KernelTime(clock)
	return time.Unix(0, now-(before+after)/2)
}

// Tick is the unit of times in a stat file.
const Tick = 10 * time.Millisecond

// Started returns when a process started, or false if it has gone.
func Started(pid int) (time.Time, bool) {
	ticks, alive := Stat(pid, StartTime)
	return Origin(unix.CLOCK_BOOTTIME).Add(time.Duration(ticks)*Tick - startShift()), alive
}

// startShift is what the kernel adds to start times. Linux 5.10 adds nothing, and does not shift the time of boot in /proc/stat either.
var startShift = sync.OnceValue(func() time.Duration {
	shift := time.Duration(Shift(unix.CLOCK_BOOTTIME))
	if shift == 0 {
		return 0
	}
	text, _ := os.ReadFile("/proc/stat")
	_, rest, _ := strings.Cut(string(text), "\nbtime ")
	var shown int64
	if _, _ = fmt.Sscan(rest, &shown); shown == Origin(unix.CLOCK_BOOTTIME).Unix() {
		return 0
	}
	return shift
})
