package stacks

import (
	"runtime"
	"testing"
	"weak"

	"sonde/tests/fixture"
	"sonde/usym/arch"
	"sonde/usym/store"
	"sonde/usym/unwind"
)

func TestIdleRulesLeaveMemory(t *testing.T) {
	files := store.New(store.Options{})
	defer files.Close()
	file, err := files.Add(fixture.Open(t, "/proc/self/exe"))
	if err != nil {
		t.Fatal(err)
	}
	s := &snapshotWalker{processes: &processes{code: newCodeFiles(nil)}}
	rules := weak.Make(s.processes.code.rules(file))
	f := &s.walk
	f.snapshot, f.last.End, f.lastCode = new(arrival), 1<<63, unwind.Code{Mapped: true, Table: rules.Value()}
	var registers unwind.Registers
	registers.Set(arch.Host.Frames.PC, 0x2000)
	registers.Set(arch.Host.Frames.SP, 0)
	f.walker.Walk(nil, registers, f, 1)

	for round := 0; round <= idleRounds; round++ {
		if runtime.GC(); rules.Value() == nil {
			t.Fatalf("the rules were freed after %d rounds", round)
		}
		s.freeIdleRules()
	}
	if runtime.GC(); rules.Value() != nil {
		t.Error("the rules are still in memory")
	}
	runtime.KeepAlive(s)
}
