package space

import (
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"sonde/usym/procfs"
	"sonde/usym/store"
)

// The model is a plain list: an address belongs to the last mapping made over it.
func TestSpaceAgreesWithAList(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	const pages, steps = 40, 60
	for range 200 {
		p := &process{spaces: []*space{{}}}
		var made []span
		var forgotten uint64
		for now := uint64(1); now <= steps; now++ {
			start := random.Uint64N(pages)
			m := span{Mapping: Mapping{Start: start, End: start + 1 + random.Uint64N(12), File: new(store.File), Offset: random.Uint64N(100)}, since: now}
			p.latest().insert(m)
			if made = append(made, m); random.IntN(10) == 0 {
				forgotten = max(forgotten, random.Uint64N(now))
				p.forget(forgotten)
			}
			address, time := random.Uint64N(pages), forgotten+random.Uint64N(now-forgotten+1)
			var got, want store.Frame
			for _, m := range made[:time] {
				if m.holds(address) {
					want = m.Frame(address, store.Exact)
				}
			}
			if m := p.latest().find(address, time); m != nil {
				got = m.Frame(address, store.Exact)
			}
			if got != want {
				t.Fatalf("address %d at time %d of %v: got %v, want %v", address, time, made, got, want)
			}
		}
		if p.forget(steps); len(p.latest().replaced) != 0 {
			t.Fatalf("%d replaced mappings are kept", len(p.latest().replaced))
		}
	}
}

func TestUnmappedCodeDoesNotPileUp(t *testing.T) {
	files := store.New(store.Options{})
	defer files.Close()
	h, pid := New(files, nothingRecorded{}), os.Getpid()
	h.Follow(pid)
	for i := range uint64(3 * maxStale) {
		start := 1<<40 + 2*i*pageSize
		h.apply(&Record{Kind: Mapped, Time: procfs.Now(), Pid: pid, Thread: pid, Start: start, End: start + pageSize})
	}
	h.Forget(procfs.Now())
	if p := h.processes[pid]; len(p.spaces) > 1 || len(p.latest().current) > maxStale {
		t.Errorf("%d spaces, the last with %d mappings", len(p.spaces), len(p.latest().current))
	}
	here, _, _, _ := runtime.Caller(0)
	if m, _ := h.At(pid, procfs.Now()).Mapping(uint64(here)); m.File == nil {
		t.Error("the program itself has been forgotten")
	}
}

type nothingRecorded struct{}

func (nothingRecorded) Drain(func(*Record)) {}
