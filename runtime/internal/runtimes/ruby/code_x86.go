package ruby

// What Ruby does not export, or what moves between builds, is read from the code of small functions that it does export.

import (
	"errors"
	"iter"
	"math"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

// The accesses of a function are what its instructions read, in the order of the code.
type accesses struct {
	// members are offsets from a register, and variables are addresses.
	members   []int64
	variables []uint64
	// addressed is the last address that is put in a register, and constant the last negative number.
	addressed uint64
	constant  int64
	// threadPointer is set if the function reads that, or a member through it.
	threadPointer, calls bool
}

// stackGuard is where the thread pointer leads to the canary.
const stackGuard = 0x28

func (m *image) instructions(function uint64) iter.Seq2[uint64, *x86asm.Inst] {
	return x86.All(m.function(function), function)
}

func (m *image) accessesOf(function uint64) (found accesses) {
	for address, inst := range m.instructions(function) {
		found.calls = found.calls || inst.Op == x86asm.CALL
		if constant, _ := inst.Args[1].(x86asm.Imm); inst.Op == x86asm.MOV && constant < 0 {
			found.constant = int64(constant)
		}
		memory, reads := inst.Args[1].(x86asm.Mem)
		if inst.Op == x86asm.CMP && !reads {
			memory, reads = inst.Args[0].(x86asm.Mem)
		}
		offset := x86.Displacement(memory)
		switch target := address + uint64(inst.Len) + uint64(offset); {
		case !reads || memory.Base == x86asm.RSP || memory.Segment == x86asm.FS && offset == stackGuard:
		case memory.Base != x86asm.RIP:
			found.members = append(found.members, offset)
			found.threadPointer = found.threadPointer || memory.Segment == x86asm.FS
		case inst.Op != x86asm.LEA:
			found.variables = append(found.variables, target)
		default:
			found.addressed = target
		}
	}
	return found
}

// callees returns the functions that one calls or jumps to directly.
func (m *image) callees(function uint64) (found []uint64) {
	for address, inst := range m.instructions(function) {
		if target, ok := x86.Target(inst, address); ok && m.functionSize(target) > 0 && !slices.Contains(found, target) {
			found = append(found, target)
		}
	}
	return found
}

// withCallees yields the accesses of an exported function, and then of those that it may leave its work to.
func (m *image) withCallees(name string) iter.Seq[accesses] {
	return func(yield func(accesses) bool) {
		for _, function := range slices.Insert(m.callees(m.exported[name]), 0, m.exported[name]) {
			if !yield(m.accessesOf(function)) {
				return
			}
		}
	}
}

// findLoop returns the address of vm_exec. Of the functions that run the main script, only it sets up a tag.
func (m *image) findLoop() (uint64, error) {
	candidates := m.callees(m.exported["rb_iseq_eval_main"])
	if address := m.exported["rb_vm_exec"]; address != 0 {
		candidates = []uint64{address}
	}
	if candidates = slices.DeleteFunc(candidates, func(f uint64) bool { return !m.startsTag(f) }); len(candidates) != 1 {
		return 0, errors.New("its function vm_exec is not found")
	}
	return candidates[0], nil
}

// startsTag reports whether a function stores Qundef among its first instructions, as EC_PUSH_TAG does.
func (m *image) startsTag(function uint64) bool {
	const undefined, undefinedIn31, reach = x86asm.Imm(0x24), x86asm.Imm(0x34), 128
	for address, inst := range m.instructions(function) {
		if address-function > reach {
			break
		}
		if _, stores := inst.Args[0].(x86asm.Mem); stores && inst.Op == x86asm.MOV && (inst.Args[1] == undefined || inst.Args[1] == undefinedIn31) {
			return true
		}
	}
	return false
}

// These keep members within the parts of a context and of a body that the step reads.
const maxMachineStack, maxBodyParent = 232, 184

// findContext reads rb_thread_current, which is ruby_current_ec->thread_ptr->self,
// and ruby_stack_length, which ends by taking machine.stack_end from the member before it.
func (m *image) findContext(b *stepBuild) error {
	current := m.accessesOf(m.exported["rb_thread_current"])
	slot := len(current.members) - 2
	if slot < 1 || !m.findSlot(b, current, current.members[:slot]) {
		return errors.New("its thread-local execution context is not found")
	}
	length := m.accessesOf(m.exported["ruby_stack_length"]).members
	if n := len(length); n >= 2 && length[n-1] == length[n-2]+x86.WordSize {
		length = length[:n-1]
	}
	if b.ContextThread = member(current.members[slot]); len(length) > 0 {
		b.ContextMachineStack = member(length[len(length)-1])
	}
	if b.ContextThread == 0 || b.ContextMachineStack <= b.ContextThread || b.ContextMachineStack > maxMachineStack {
		return errors.New("its execution context is not understood")
	}
	return nil
}

// findSlot tells from the accesses to a thread-local variable which model the compiler and the linker have chosen.
func (m *image) findSlot(b *stepBuild, found accesses, offsets []int64) bool {
	for _, offset := range offsets {
		b.ContextSlot += offset
	}
	if b.VectorEntrySize = m.vectorEntrySize(); found.calls && b.VectorEntrySize == 0 {
		return false
	}
	switch {
	case found.calls && !found.threadPointer: // __tls_get_addr, in a library
		b.TlsIndex = m.fromBias(found.addressed)
		return found.addressed != 0
	case found.calls: // a descriptor, whose second word is its function's argument
		b.TlsOffset = m.fromBias(found.addressed + x86.WordSize)
		return found.addressed != 0
	case len(found.variables) == 1: // an offset that the loader fills in
		b.TlsOffset = m.fromBias(found.variables[0])
		return found.threadPointer
	}
	b.ContextSlot += found.constant // in a program
	return found.threadPointer && b.ContextSlot < 0
}

// vectorEntrySize returns that of the C library's vector of thread-local blocks, or 0 if the library is not known.
func (m *image) vectorEntrySize() uint8 {
	for _, library := range m.Needed() {
		switch {
		case library == "libc.so.6":
			return 2 * x86.WordSize
		case library == "libc.so", strings.HasPrefix(library, "libc.musl-"):
			return x86.WordSize
		}
	}
	return 0
}

// findSymbols reads rb_id2str, which compares an ID with the table's first member before it takes the array of all.
func (m *image) findSymbols(b *stepBuild) error {
	const ids = 16
	for function := range m.withCallees("rb_id2str") {
		variables := function.variables
		for i := 1; i < len(variables); i++ {
			if variables[i] == variables[i-1]+ids {
				b.Symbols = m.fromBias(variables[i-1])
				return nil
			}
		}
	}
	return errors.New("its table of symbols is not found")
}

// findClassPathID reads rb_mod_name, which looks that up first where a class's name is an instance variable.
func (m *image) findClassPathID(b *stepBuild) error {
	if b.ClassPath != 0 {
		return nil
	}
	for function := range m.withCallees("rb_mod_name") {
		if len(function.variables) > 0 {
			b.ClassPathId = m.fromBias(function.variables[0])
			return nil
		}
	}
	return errors.New("the names of its classes are not found")
}

// findParent reads rb_iseq_method_name, which starts with body->local_iseq. The parent is the member before that.
func (m *image) findParent(b *stepBuild) error {
	if members := m.accessesOf(m.exported["rb_iseq_method_name"]).members; len(members) > 1 {
		b.BodyParent = member(members[1] - x86.WordSize)
	}
	if b.BodyParent <= uint16(b.BodyLines) || b.BodyParent > maxBodyParent {
		return errors.New("its instruction sequences are not understood")
	}
	return nil
}

// checkLayout makes sure that the table's members of large structures, which a patch release might move, are those that the code reads.
func (m *image) checkLayout(b *stepBuild) error {
	for function, offset := range map[string]uint16{"rb_shape_get_shape_by_id": b.VmShapes, "rb_class_attached_object": uint16(b.ClassAttached)} {
		if offset != 0 && !slices.Contains(m.accessesOf(m.exported[function]).members, int64(offset)) {
			return errors.New("its classes are not laid out as in its release")
		}
	}
	return nil
}

// findCollector reads rb_during_gc, whose flag is in one byte with the mode, and rb_gc_count.
// If they call a module's functions instead, the step does without them, and is slower.
func (m *image) findCollector(b *stepBuild) {
	during, count := m.accessesOf(m.exported["rb_during_gc"]), m.accessesOf(m.exported["rb_gc_count"]).members
	if n := len(during.members); n >= 2 && len(count) > 0 && !during.calls {
		b.VmObjspace, b.ObjspaceMode, b.ObjspaceCount = member(during.members[n-2]), member(during.members[n-1]), member(count[len(count)-1])
	}
	if b.ObjspaceMode == 0 || b.ObjspaceCount <= b.ObjspaceMode {
		b.VmObjspace = 0
	}
}

// member returns 0 for an offset that no structure of Ruby's has.
func member(offset int64) uint16 {
	if offset < 0 || offset > math.MaxUint16 {
		return 0
	}
	return uint16(offset)
}
