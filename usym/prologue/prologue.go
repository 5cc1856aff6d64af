// Package prologue finds out where a function's first instructions take its arguments from.
//
// Unoptimised code copies each argument to its frame, and the debug information gives only that copy.
// So the instructions up to the first jump or label are run on labels in place of values: each byte of
// a register or of the stack has the place where it was on entry, or none. That holds for any calling
// convention and any language. Only moves carry a label; whatever else writes a byte erases it.
package prologue

import (
	"slices"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

const (
	// widest is the size of a vector register, and word that of an address.
	widest, word       = 16, 8
	maxCode, maxTraced = 1 << 20, 4096
	maxPrologue        = 128 // instructions
)

// An Origin is where a byte was on entry. The zero Origin is unknown.
type Origin struct {
	Known bool
	// Register is its DWARF number, and Offset counts from its lowest byte. For the stack pointer, it is the byte of the stack at that offset.
	Register arch.Register
	Offset   int64
}

// A Slot is a place on the stack. It counts from the CFA, which is the stack pointer before the call, or from where the function has aligned its frame.
type Slot struct {
	Aligned bool
	Offset  int64
}

// Plus returns the slot n bytes higher.
func (s Slot) Plus(n int64) Slot { return Slot{s.Aligned, s.Offset + n} }

// IsCallers reports whether the slot lies among the arguments on the stack.
func (s Slot) IsCallers() bool { return !s.Aligned && s.Offset >= 0 }

// A Store is the first that a byte of the stack is given.
type Store struct {
	Origin Origin
	// Done is the address of the next instruction.
	Done uint64
}

// A Trace is what the first instructions of a function do.
type Trace struct {
	// First has the first store to each byte. Past the prologue it takes in only the function's own frame,
	// since an assignment to an argument on the stack would look like its arrival.
	First map[Slot]Store
	// AtBody has the registers that point into the stack where the prologue ends, if that was reached.
	AtBody map[arch.Register]Slot
	// Depth has how far the stack pointer is below the CFA at each instruction, until it is aligned.
	Depth map[uint64]int64

	start, body, firstLabel uint64
	// sp is the stack pointer, and entry its value on entry.
	sp    arch.Register
	entry Slot
	// general is the number of the first vector register.
	general arch.Register
	// keptUntil has the last address at which each register is as on entry, and used those whose value on entry is read.
	keptUntil []uint64
	used      []bool

	registers, onEntry []value
	// inPrologue has the registers before each instruction up to the body.
	inPrologue map[uint64][]value
	memory     map[Slot]Origin
	next       uint64
	// hasCalled is set after a call, such as one of a profiler, which keeps the arguments, or of memcpy, which may fill in one of them.
	inBody, hasCalled bool
}

// A value is some labelled bytes, or the address of a slot.
type value struct {
	bytes     [widest]Origin
	isAddress bool
	slot      Slot
}

// An instructionSet is what tracing needs to be told about one processor's code.
type instructionSet interface {
	// survey returns the first address past its start to which a function jumps, and whether it ever has a frame.
	survey(code []byte, start uint64) (firstLabel uint64, growsStack bool)
	// run applies each instruction to the trace, for as long as the trace reaches it and its effect is known.
	run(t *Trace, code []byte)
	isEpilogue(file *elffile.File, address uint64) bool
}

var instructionSets = map[*arch.Arch]instructionSet{arch.X86: x86Set{}, arch.ARM64: arm64Set{}}

// Follow traces the function whose code lies from start to end, and whose prologue ends at body.
func Follow(a *arch.Arch, file *elffile.File, start, body, end uint64) *Trace {
	count := int(a.Calls.FirstVector) + a.Calls.NumVectors
	t := &Trace{
		First: map[Slot]Store{}, Depth: map[uint64]int64{}, memory: map[Slot]Origin{}, inPrologue: map[uint64][]value{},
		general: a.Calls.FirstVector, start: start, body: body, sp: a.Frames.SP, entry: Slot{Offset: -int64(a.Frames.Pushed())},
		keptUntil: make([]uint64, count), used: make([]bool, count), registers: make([]value, count),
	}
	for r := range t.registers {
		for i := range widest {
			t.registers[r].bytes[i] = Origin{true, arch.Register(r), int64(i)}
		}
	}
	t.registers[t.sp] = value{isAddress: true, slot: t.entry}
	t.onEntry = slices.Clone(t.registers)
	code, _ := file.ReadAddress(start, min(end-start, maxCode)) // What cannot be read is not traced.
	var growsStack bool
	t.firstLabel, growsStack = instructionSets[a].survey(code, start)
	instructionSets[a].run(t, code[:min(len(code), maxTraced)])
	// A function may set up its frame only on the paths that need one, long after its prologue is said to end.
	if sp, known := t.AtBody[t.sp]; (!known || sp == t.entry) && growsStack {
		t.AtBody = nil
	}
	return t
}

// reaches notes how things stand before an instruction, and reports whether that is to be traced.
func (t *Trace) reaches(address, next uint64) bool {
	if address == t.body {
		t.noteBody()
	}
	if address >= t.firstLabel {
		return false
	}
	if sp := t.registers[t.sp]; sp.isAddress && !sp.slot.Aligned {
		t.Depth[address] = -sp.slot.Offset
	}
	if address <= t.body && len(t.inPrologue) < maxPrologue && !t.hasCalled {
		t.inPrologue[address] = slices.Clone(t.registers[:t.general])
	}
	for r := range t.registers {
		if t.registers[r] == t.onEntry[r] && !t.hasCalled {
			t.keptUntil[r] = address
		}
	}
	if t.inBody && t.hasCalled { // From here on, only the times of stores are of use.
		t.forgetLabels()
	}
	t.next = next
	return true
}

// Keeps reports whether a register is known to be as on entry at an address.
func (t *Trace) Keeps(r arch.Register, address uint64) bool {
	return address == t.start || int(r) < len(t.keptUntil) && t.start < address && address <= t.keptUntil[r]
}

// WordAt returns where the whole word has come from that a general register holds at an address in the prologue.
func (t *Trace) WordAt(r arch.Register, address uint64) Origin {
	registers := t.inPrologue[address]
	if int(r) >= len(registers) {
		return Origin{}
	}
	first := registers[r].bytes[0]
	for i, origin := range registers[r].bytes[:word] {
		if origin != (Origin{true, first.Register, first.Offset + int64(i)}) {
			return Origin{}
		}
	}
	return first
}

// Uses reports whether the value that a register has on entry is moved, or taken for an address.
func (t *Trace) Uses(r arch.Register) bool { return t.used[r] }

func (t *Trace) forgetLabels() {
	for r := range t.registers {
		clear(t.registers[r].bytes[:])
	}
}

func (t *Trace) noteBody() {
	t.inBody, t.AtBody = true, map[arch.Register]Slot{}
	for r, v := range t.registers {
		if v.isAddress {
			t.AtBody[arch.Register(r)] = v.slot
		}
	}
}

// IsEpilogue reports whether the instruction at an address takes a frame apart, so that registers may have been restored.
func IsEpilogue(a *arch.Arch, file *elffile.File, address uint64) bool {
	return instructionSets[a].isEpilogue(file, address)
}

// load returns bytes of the stack.
func (t *Trace) load(slot Slot, size int) (v value) {
	for i := 0; (!t.inBody || !t.hasCalled) && i < min(size, widest); i++ {
		at := slot.Plus(int64(i))
		origin, written := t.memory[at]
		if !written && at.IsCallers() {
			origin = Origin{true, t.sp, at.Offset - t.entry.Offset}
		}
		v.bytes[i] = origin
	}
	return v
}

// keep erases all but the lowest bytes.
func (v *value) keep(size int) {
	clear(v.bytes[min(size, widest):])
	v.isAddress = v.isAddress && size == word
}

func (t *Trace) store(slot Slot, size int, v value) {
	for i := range size {
		at, origin := slot.Plus(int64(i)), Origin{}
		if i < widest {
			origin = v.bytes[i]
		}
		t.memory[at] = origin
		if _, stored := t.First[at]; !stored && (!t.inBody || !at.IsCallers()) {
			t.First[at] = Store{origin, t.next}
		}
	}
}
