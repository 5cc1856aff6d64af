package sideband

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"sonde/tests/need"
	"sonde/usym/procfs"
	"sonde/usym/space"
)

// A short record can fit after longer ones were lost, and must not be taken for the start of the loss.
func TestLossIsDatedFromItsStart(t *testing.T) {
	need.Root(t)
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	runtime.LockOSThread() // The thread ends with the test.
	var first unix.CPUSet
	first.Set(0)
	check(unix.SchedSetaffinity(0, &first))
	file, err := unix.MemfdCreate(strings.Repeat("n", 249), 0)
	check(err)
	defer unix.Close(file)
	r, err := openRing(0, 2*unix.Getpagesize(), 1)
	check(err)
	defer r.close()

	for range 1000 {
		code, err := unix.Mmap(file, 0, 1, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE)
		check(err)
		check(unix.Munmap(code))
	}
	overflowed, name := procfs.Now(), [16]byte{'n'}
	check(unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name)), 0, 0, 0))

	records := r.read(nil)
	if last := records[len(records)-1]; last.Kind != space.Lost || last.Time > overflowed {
		t.Errorf("the last record is %+v, want a loss from before %d", last, overflowed)
	}
}
