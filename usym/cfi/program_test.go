package cfi

import (
	"testing"

	"sonde/usym/arch"
	"sonde/usym/internal/wire"
)

// The instructions mean the same on a processor that has more registers than x86-64, and a link register.
func TestLinkRegister(t *testing.T) {
	const fp, link, sp, pc, vector = 29, 30, 31, 32, 40
	table := &Table{arch: &arch.Arch{Frames: arch.Frames{Registers: pc + 1, PC: pc, SP: sp, FP: fp, WordSize: 8, Link: link}}}
	common := cie{codeAlignment: 4, dataAlignment: -8, returnColumn: link, program: cursor{Decoder: wire.Decoder{Data: []byte{opCFA, sp, 0}}}}
	function := fde{start: 0, end: 12, program: cursor{Decoder: wire.Decoder{Data: []byte{
		opAdvance + 1, opCFAOffset, 32, opOffset + fp, 4, opOffset + link, 3, opOffset + vector, 2,
		opAdvance + 1, opRestore + link, opRestore + fp, opCFAOffset, 0,
	}}}}
	onEntry := EntryRule(&table.arch.Frames).state
	if want := (state{CFA: CFA{Register: sp}, Return: Column{InRegister, link}}); onEntry != want {
		t.Errorf("on entry the rule is %+v", onEntry)
	}
	inBody := state{CFA: CFA{Register: sp, Offset: 32}, Return: Column{AtOffset, -24}}
	inBody.Columns[fp] = Column{AtOffset, -32}
	for address, want := range map[uint64]state{0: onEntry, 4: inBody, 8: onEntry} {
		p := &pass{table: table, at: address, stop: address + 1, budget: ruleBudget, cie: common}
		if p.evaluate(&function); p.rule.state != want {
			t.Errorf("at %d: got %+v, want %+v", address, p.rule.state, want)
		}
	}
}
