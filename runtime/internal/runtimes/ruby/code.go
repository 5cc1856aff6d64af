package ruby

// What Ruby does not export, or what moves between builds, is read from the code of small functions that it does export.

import (
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
)

const wordSize = 8

// Qundef, and how far into a function EC_PUSH_TAG stores it.
const undefined, undefinedIn31, tagReach = 0x24, 0x34, 128

// An instructionSet reads the functions of an image for one processor.
type instructionSet interface {
	accessesOf(function uint64) accesses
	// targets returns where a function calls or jumps directly.
	targets(function uint64) []uint64
	// startsTag reports whether a function stores Qundef among its first instructions, as EC_PUSH_TAG does.
	startsTag(function uint64) bool
	// findSlot says where the thread-local variable is that a function starts from.
	findSlot(b *stepBuild, function uint64) bool
}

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

// callees returns the functions that one calls or jumps to directly.
func (m *image) callees(function uint64) (found []uint64) {
	for _, target := range m.targets(function) {
		if m.functionSize(target) > 0 && !slices.Contains(found, target) {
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

// These keep members within the parts of a context and of a body that the step reads.
const maxMachineStack, maxBodyParent = 232, 184

// findContext reads rb_thread_current, which is ruby_current_ec->thread_ptr->self,
// and ruby_stack_length, which ends by taking machine.stack_end from the member before it.
func (m *image) findContext(b *stepBuild) error {
	current := m.accessesOf(m.exported["rb_thread_current"])
	slot := len(current.members) - 2
	if slot < 0 || !m.findSlot(b, m.exported["rb_thread_current"]) {
		return errors.New("its thread-local execution context is not found")
	}
	length := m.accessesOf(m.exported["ruby_stack_length"]).members
	if n := len(length); n >= 2 && length[n-1] == length[n-2]+wordSize {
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

// vectorEntrySize returns that of the C library's vector of thread-local blocks, or 0 if the library is not known.
func (m *image) vectorEntrySize() uint8 {
	for _, library := range m.Needed() {
		switch {
		case library == "libc.so.6":
			return 2 * wordSize
		case library == "libc.so", strings.HasPrefix(library, "libc.musl-"):
			return wordSize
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
		b.BodyParent = member(members[1] - wordSize)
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
