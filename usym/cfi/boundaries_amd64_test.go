package cfi

import "testing"

// PHP 8.4's fibers start so where branches are protected.
func TestBoostContextWithLandingPads(t *testing.T) {
	const trampoline, finish = endbr + "\x55\xff\xe3", endbr + "\x48\x31\xff\xe8\x00\x00\x00\x00\xf4"
	found := x86Processor{}.findBoundaries([]byte(trampoline+finish), 0)
	if place := uint64(len(trampoline) - 1); len(found) != 1 || place < found[0].start || place >= found[0].end {
		t.Errorf("got %+v, and want one that holds %d", found, place)
	}
}
