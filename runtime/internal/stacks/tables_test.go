package stacks

import (
	"slices"
	"testing"
	"time"

	"sonde/bpf/walker"
)

func TestRequestsAreLimitedForEachProcess(t *testing.T) {
	tables, now := newTables(nil, 0, nil), time.Now()
	key := uint64(0)
	admitted := func(pid, requests int) (n int) {
		for range requests {
			if key++; tables.admit(key, pid, now) {
				n++
				tables.abandon(key)
			}
		}
		return n
	}
	if n := admitted(1, 1000); n != requestBurst {
		t.Errorf("a burst got %d tables", n)
	}
	if n := admitted(2, 5); n != 5 {
		t.Errorf("another process got %d of 5", n)
	}
	now = now.Add(3 * requestInterval)
	if n := admitted(1, 1000); n != 3 {
		t.Errorf("three intervals later it got %d", n)
	}
}

func TestLeastRecentlyUsedTablesMakeRoom(t *testing.T) {
	tables := newTables(nil, 100, nil)
	for key := range uint64(3) {
		tables.makeRoom(30)
		tables.loaded.Add(key, 30)
	}
	tables.touch([]walker.Frame{{File: 0}})
	if evicted := tables.makeRoom(50); !slices.Equal(evicted, []uint64{1, 2}) || tables.bytes != 80 {
		t.Errorf("evicted %v, leaving %d bytes", evicted, tables.bytes)
	}
}
