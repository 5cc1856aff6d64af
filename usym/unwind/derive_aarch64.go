package unwind

// A rule for arm64 code that has none is derived by running the code from the pc to a return, with
// symbols for values: each is a register's at the pc plus a number, or the word stored there. At
// the return, sp is the CFA, and the link register says where the return address was.
//
// Both ways of a branch are tried, and each instruction once. A call is taken to return, with the
// link register lost. So a path that runs past a call which never returns, into the next function,
// comes to that one's return without an address, and is dropped.

import (
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
)

// maxDerivedInstructions bounds the search for one rule.
const maxDerivedInstructions = 4096

// A symbol is what a register or a slot holds. The zero value is unknown.
type symbol struct {
	kind   symbolKind
	base   arch.Register
	offset int32
}

type symbolKind uint8

const (
	constantSymbol symbolKind = 1 + iota // offset
	sumSymbol                            // base plus offset
	storedSymbol                         // the word at that sum
)

func initially(register int) symbol { return symbol{sumSymbol, arch.Register(register), 0} }

func (s symbol) plus(n int) symbol {
	sum := int(s.offset) + n
	if s.kind != constantSymbol && s.kind != sumSymbol || sum != int(int32(sum)) {
		return symbol{}
	}
	return symbol{s.kind, s.base, int32(sum)}
}

// A trail is one path through the code.
type trail struct {
	pc        uint64
	registers [arm64.SP + 1]symbol
	// saved has the stores of the registers that a function must preserve.
	saved []savedSymbol
}

type savedSymbol struct{ address, value symbol }

// A deriver keeps its memory from one rule to the next.
type deriver struct {
	seen    map[uint64]bool
	pending []trail
}

// derive returns the rule at a pc within a gap. fetch gives 0 for what it cannot read.
func (d *deriver) derive(fetch func(uint64) arm64.Inst, pc uint64, exact bool, g gap) (rule cfi.Rule, ok bool) {
	if d.seen == nil {
		d.seen = map[uint64]bool{}
	}
	clear(d.seen)
	t := trail{pc: pc}
	for register := range t.registers {
		t.registers[register] = initially(register)
	}
	if !exact {
		t.call()
	}
	for d.pending = append(d.pending[:0], t); len(d.pending) > 0; {
		t, d.pending = d.pending[len(d.pending)-1], d.pending[:len(d.pending)-1]
		link, certain := d.follow(fetch, &t, g)
		if found, valid := t.rule(link); valid && certain {
			return found, true
		} else if valid && !ok {
			rule, ok = found, true
		}
	}
	return rule, ok
}

// follow runs a trail until it leaves the function, and gives the return address if it does. A tail call is not certain to be one.
func (d *deriver) follow(fetch func(uint64) arm64.Inst, t *trail, g gap) (link symbol, certain bool) {
	for g.holds(t.pc) && !d.seen[t.pc] && len(d.seen) < maxDerivedInstructions {
		d.seen[t.pc] = true
		word, next := fetch(t.pc), t.pc+arm64.InstructionSize
		distance, direct := word.Distance()
		target, operand := t.pc+uint64(distance), word.Field(5, 5)
		switch {
		case word.Traps():
			return symbol{}, false
		case word.Returns() && operand == arm64.SP: // retaa, retab
			return t.registers[arm64.LR], true
		case word.Returns():
			return t.registers[operand], true
		case word.Calls():
			t.call()
		case word.JumpsByRegister():
			// Stubs jump by these two. Any other jump is a switch, unless the link register has just been restored.
			if operand == arm64.IP0 || operand == arm64.IP1 || t.registers[arm64.LR].kind == storedSymbol {
				link = t.registers[arm64.LR]
			}
			return link, false
		case word.Jumps() && !g.holds(target):
			return t.registers[arm64.LR], false
		case word.Jumps():
			next = target
		case direct:
			d.pending = append(d.pending, trail{target, t.registers, slices.Clip(t.saved)})
		default:
			t.execute(word)
		}
		t.pc = next
	}
	return symbol{}, false
}

// rule returns the rule at the trail's start, if it has come to a return.
func (t *trail) rule(link symbol) (r cfi.Rule, ok bool) {
	cfa := t.registers[arm64.SP]
	if cfa.kind != sumSymbol || cfa.base != arm64.SP && cfa.base != arm64.FP || cfa.offset < 0 {
		return r, false
	}
	column := func(s symbol) cfi.Column {
		switch {
		case s.kind == sumSymbol && s.offset == 0:
			return cfi.Column{How: cfi.InRegister, Operand: int32(s.base)}
		case s.kind == storedSymbol && s.base == cfa.base && s.offset < cfa.offset:
			return cfi.Column{How: cfi.AtOffset, Operand: s.offset - cfa.offset}
		}
		return cfi.Column{How: cfi.Undefined}
	}
	r.Form, r.CFA, r.Return = cfi.Called, cfi.CFA{Register: cfa.base, Offset: cfa.offset}, column(link)
	for register := arm64.X19; register <= arm64.FP; register++ {
		if s := t.registers[register]; s != initially(register) {
			r.Columns[register] = column(s)
		}
	}
	r.NoteChanges()
	return r, !r.IsOutermost()
}

func (t *trail) call() {
	clear(t.registers[:arm64.X19])
	t.registers[arm64.LR] = symbol{}
}

// set is for a field in which 31 means the zero register.
func (t *trail) set(register int, value symbol) {
	if register != arm64.SP {
		t.registers[register] = value
	}
}

func (t *trail) get(register int) symbol {
	if register == arm64.SP {
		return symbol{kind: constantSymbol}
	}
	return t.registers[register]
}

// execute follows what moves the stack pointer or saves a register. Of the rest it notes only what is overwritten.
func (t *trail) execute(w arm64.Inst) {
	to, from, other := w.Field(0, 5), w.Field(5, 5), w.Field(16, 5)
	sign := 1 - 2*w.Field(30, 1)
	switch {
	case w.Is(0xbf800000, 0x91000000): // add or sub, immediate
		t.registers[to] = t.registers[from].plus(sign * w.Field(10, 12) << (12 * w.Field(22, 1)))
	case w.Is(0xbfe0fc00, 0x8b206000) && t.get(other).kind == constantSymbol: // the same by a register, for a large frame
		t.registers[to] = t.registers[from].plus(sign * int(t.get(other).offset))
	case w.Is(0xffe0ffe0, 0xaa0003e0): // mov
		t.set(to, t.get(other))
	case w.Is(0x7fe00000, 0x52800000): // movz
		t.set(to, symbol{kind: constantSymbol}.plus(w.Field(5, 16)))
	case w.Is(0x3f000000, 0x11000000), w.Is(0x3fe00000, 0x0b200000), w.Is(0x1f800000, 0x12000000) && w.Field(29, 2) != 3:
		t.registers[to] = symbol{} // other arithmetic that can write sp
	case w.Is(0xffa0f800, 0x04205000): // addvl, addpl
		t.registers[to] = symbol{}
	case w.Is(0x0a000000, 0x08000000):
		t.transfer(w)
	case w.Is(0x1fe00000, 0x1a400000): // ccmp and ccmn have flags in that field
	case w.Is(0xffffc01f, 0xdac1001e): // signs or authenticates the link register
	case w.Is(0x1c000000, 0x10000000), w.Is(0x0e000000, 0x0a000000), w.Is(0xffe00000, 0xd5200000): // arithmetic; mrs
		t.set(to, symbol{})
	case w.Is(0x7f20fc00, 0x1e200000) && w.Field(17, 2) != 1 && w.Field(16, 3) != 7, w.Is(0xbfe0ec00, 0x0e002c00): // from a vector register
		t.set(to, symbol{})
	case w.Is(0xffe0001f, 0xd4000001): // svc
		t.registers[arm64.X0] = symbol{}
	}
}

// transfer executes a load or a store.
func (t *trail) transfer(w arm64.Inst) {
	const post, pre = 1, 3
	registers, base := []int{w.Field(0, 5), w.Field(10, 5)}, w.Field(5, 5)
	vector, loads, whole := w.Field(26, 1) == 1, w.Field(22, 2) != 0, w.Is(0xc0800000, 0xc0000000)
	var offset, mode int
	switch {
	case w.Is(0x38000000, 0x28000000): // a pair
		scale := 2 + w.Field(31, 1)
		if vector {
			scale = 2 + w.Field(30, 2)
		}
		offset, mode, loads, whole = w.SignedField(15, 7)<<scale, w.Field(23, 2), w.Field(22, 1) == 1, w.Field(30, 2) == 2
	case w.Is(0xffc00000, 0xf9800000): // prfm
		return
	case w.Is(0x3b000000, 0x39000000): // a scaled offset
		registers, offset = registers[:1], w.Field(10, 12)*arm64.WordSize
	case w.Is(0x3b200000, 0x38000000): // an unscaled one
		registers, offset, mode = registers[:1], w.SignedField(12, 9), w.Field(10, 2)
	default: // a literal, an offset in a register, or an atomic access
		if atomic := w.Is(0x3b200c00, 0x38200000); !vector && (w.Field(22, 1) == 1 || w.Is(0x3b000000, 0x18000000) || atomic) {
			t.set(registers[0], symbol{})
		}
		return
	}
	address := t.registers[base]
	if mode == post || mode == pre {
		t.registers[base] = address.plus(offset)
	}
	if mode != post {
		address = address.plus(offset)
	}
	for i, register := range registers {
		switch slot := address.plus(i * arm64.WordSize); {
		case vector:
		case loads && whole && slot.kind == sumSymbol:
			t.set(register, t.load(slot))
		case loads:
			t.set(register, symbol{})
		case whole && slot.kind == sumSymbol && register >= arm64.X19:
			t.saved = append(t.saved, savedSymbol{slot, t.get(register)})
		}
	}
}

func (t *trail) load(address symbol) symbol {
	for _, saved := range slices.Backward(t.saved) {
		if saved.address == address {
			return saved.value
		}
	}
	return symbol{storedSymbol, address.base, address.offset}
}
