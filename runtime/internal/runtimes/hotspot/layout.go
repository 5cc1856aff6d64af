package hotspot

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	// From this release, UNSIGNED5 has no byte of zero.
	nonZeroRelease       = 20
	continuationsRelease = 21
	foreignRelease       = 21
	// The sizes of the step's buffers.
	objectBytes, constMethodBytes = 512, 128
)

// A layout looks names up, and keeps the first that is missing. A name may have alternatives after a "|",
// for members move between classes.
type layout struct {
	*vmStructs
	// bias is the address of the code less its offset in the file.
	bias uint64
	err  error
}

func (l *layout) fail(format string, arguments ...any) {
	if l.err == nil {
		l.err = fmt.Errorf(format, arguments...)
	}
}

func lookUp[V any](l *layout, values map[string]V, names string) (value V) {
	for name := range strings.SplitSeq(names, "|") {
		if value, found := values[name]; found {
			return value
		}
	}
	l.fail("it does not publish %s", names)
	return value
}

func (l *layout) has(member string) bool {
	_, found := l.offsets[member]
	return found
}

func (l *layout) small(name string, value uint64) uint16 {
	if value > math.MaxUint16 {
		l.fail("its %s is out of range", name)
	}
	return uint16(value)
}

// first is for a member that may start its structure.
func (l *layout) first(names string) uint16 { return l.small(names, lookUp(l, l.offsets, names)) }

// member is for one that never does, where zero means that an initialiser has not been understood.
func (l *layout) member(names string) uint16 {
	offset := l.first(names)
	if offset == 0 {
		l.fail("the offset of its %s cannot be read", names)
	}
	return offset
}

func (l *layout) size(name string) uint16 { return l.small(name, lookUp(l, l.sizes, name)) }
func (l *layout) number(names string) uint16 {
	return l.small(names, uint64(lookUp(l, l.numbers, names)))
}
func (l *layout) variable(name string) uint64 { return lookUp(l, l.variables, name) - l.bias }

// expect is for what the step takes for granted.
func (l *layout) expect(name string, got, want uint16) {
	if got != want {
		l.fail("its %s is %d, and not %d", name, got, want)
	}
}

func (l *layout) release() int {
	data := l.image.from(lookUp(l, l.variables, "Abstract_VM_Version::_vm_major_version"))
	if len(data) < 4 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(data))
}

func layoutOf(structs *vmStructs) (b stepBuild, err error) {
	l, segments := &layout{vmStructs: structs}, structs.image.file.Segments
	code := slices.IndexFunc(segments, func(s elf.ProgHeader) bool { return s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 })
	if code < 0 {
		return b, errors.New("it has no code")
	}
	l.bias = segments[code].Vaddr - segments[code].Off
	switch release := l.release(); {
	case release == 0:
		return b, errors.New("it is older than HotSpot 11")
	// The shapes of generated code are not published, so only releases that have been tested will do.
	case !slices.Contains([]int{11, 17, 21, 25}, release):
		return b, fmt.Errorf("it is HotSpot %d, and sonde knows 11, 17, 21 and 25", release)
	case release >= nonZeroRelease:
		b.ExcludedBytes = 1
	}
	l.codeCache(&b)
	l.threads(&b)
	l.blobs(&b)
	l.methods(&b)
	if l.release() >= continuationsRelease {
		l.continuations(&b)
	}
	return b, l.err
}

func (l *layout) codeCache(b *stepBuild) {
	b.Heaps, b.Interpreter = l.variable("CodeCache::_heaps"), l.variable("AbstractInterpreter::_code")
	b.CallStubReturn = l.variable("StubRoutines::_call_stub_return_address")
	b.ArrayLength, b.ArrayData = l.first("GrowableArrayBase::_len|GenericGrowableArray::_len"), l.member("GrowableArray<int>::_data")
	memory, low := l.first("CodeHeap::_memory"), l.member("VirtualSpace::_low")
	b.HeapFrom, b.HeapTo = memory+low, memory+l.member("VirtualSpace::_high_boundary")
	b.HeapMap, b.HeapShift = l.member("CodeHeap::_segmap")+low, l.member("CodeHeap::_log2_segment_size")
	b.QueueBuffer, b.QueueLimit = l.member("StubQueue::_stub_buffer"), l.member("StubQueue::_buffer_limit")
}

func (l *layout) threads(b *stepBuild) {
	if l.has("ThreadsList::_threads") {
		b.Threads = l.variable("ThreadsSMRSupport::_java_thread_list")
		b.ListLength, b.ListThreads = l.first("ThreadsList::_length"), l.member("ThreadsList::_threads")
	} else {
		b.Threads, b.ThreadNext = l.variable("Threads::_thread_list"), l.member("JavaThread::_next")
	}
	b.InJava, b.NotTerminated = l.number("_thread_in_Java"), l.number("JavaThread::_not_terminated")
	b.WrapperAnchor = l.member("JavaCallWrapper::_anchor")
	l.expect("anchor's pc", l.member("JavaFrameAnchor::_last_Java_pc"), wordSize)
	l.expect("anchor's fp", l.member("JavaFrameAnchor::_last_Java_fp"), 2*wordSize)

	base, size := l.member("JavaThread::_stack_base|Thread::_stack_base"), l.member("JavaThread::_stack_size|Thread::_stack_size")
	anchor, state, terminated := l.member("JavaThread::_anchor"), l.member("JavaThread::_thread_state"), l.member("JavaThread::_terminated")
	first := min(base, size, anchor, state, terminated)
	b.ThreadFirst, b.ThreadBytes = first, max(base, size, anchor+2*wordSize, state, terminated)+wordSize-first
	b.ThreadStackBase, b.ThreadStackSize = base-first, size-first
	b.ThreadAnchor, b.ThreadState, b.ThreadTerminated = anchor-first, state-first, terminated-first
	if b.ThreadBytes > objectBytes {
		l.fail("its threads are too large")
	}
}

func (l *layout) blobs(b *stepBuild) {
	b.BlockHeader, b.BlockUsed = l.size("HeapBlock"), l.member("HeapBlock::Header::_used")
	member := func(names string) uint16 { return b.BlockHeader + l.member(names) }
	b.NmethodSize = l.size("nmethod")
	if b.BlockBytes = b.BlockHeader + b.NmethodSize; b.BlockBytes > objectBytes {
		l.fail("its nmethods are too large")
	}
	b.BlobName, b.BlobSize, b.BlobHeaderSize = member("CodeBlob::_name"), member("CodeBlob::_size"), member("CodeBlob::_header_size")
	b.BlobFrameComplete, b.BlobFrameWords = member("CodeBlob::_frame_complete_offset"), member("CodeBlob::_frame_size")
	b.BlobMaps, b.MapsCount = b.BlockHeader+l.first("CodeBlob::_oop_maps"), l.first("ImmutableOopMapSet::_count")
	b.NmethodMethod = member("nmethod::_method|CompiledMethod::_method")
	b.NmethodId, b.NmethodOriginalPc = member("nmethod::_compile_id"), member("nmethod::_orig_pc_offset")
	b.Stubs.Offset, b.Descriptors.Offset = member("nmethod::_stub_offset"), member("nmethod::_scopes_pcs_offset")
	l.expect("PcDesc's size", l.size("PcDesc"), 16)
	l.expect("PcDesc's scope", l.member("PcDesc::_scope_decode_offset"), 4)

	if l.has("CompiledMethod::_method") {
		b.Code.Base, b.Scopes.Base = member("CodeBlob::_code_begin"), member("CompiledMethod::_scopes_data_begin")
		b.DescriptorsEnd.Offset, b.Metadata.Offset = member("nmethod::_dependencies_offset"), member("nmethod::_metadata_offset")
		b.Deoptimised.Base = member("CompiledMethod::_deopt_handler_begin")
		b.DeoptimisedHandle.Base = member("CompiledMethod::_deopt_mh_handler_begin")
		// It is not published, but follows two words of the stub's own.
		if l.release() >= foreignRelease {
			b.UpcallAnchor = b.BlockHeader + l.size("RuntimeBlob") + 2*wordSize
		}
		return
	}
	// Newer releases keep their tables outside the code cache.
	b.Code.Offset, b.Descriptors.Base = member("CodeBlob::_code_offset"), member("nmethod::_immutable_data")
	b.Scopes.Base, b.Scopes.Offset = b.Descriptors.Base, member("nmethod::_scopes_data_offset")
	b.DescriptorsEnd = b.Scopes
	b.Metadata.Base, b.Metadata.Offset = member("CodeBlob::_mutable_data"), member("CodeBlob::_relocation_size")
	b.Deoptimised.Offset, b.DeoptimisedHandle.Offset = member("nmethod::_deopt_handler_offset"), member("nmethod::_deopt_mh_handler_offset")
	b.UpcallAnchor = member("UpcallStub::_frame_data_offset")
	l.expect("upcall's anchor", l.first("UpcallStub::FrameData::jfa"), 0)
}

func (l *layout) methods(b *stepBuild) {
	b.MethodConst, b.ConstPool = l.member("Method::_constMethod"), l.member("ConstMethod::_constants")
	if b.ConstSize = l.size("ConstMethod"); b.ConstSize > constMethodBytes {
		l.fail("its methods are too large")
	}
	b.ConstWords, b.ConstFlags = l.member("ConstMethod::_constMethod_size"), l.member("ConstMethod::_flags|ConstMethod::_flags._flags")
	b.ConstCodeSize, b.ConstName = l.member("ConstMethod::_code_size"), l.member("ConstMethod::_name_index")
	b.HasLines = l.number("ConstMethod::_has_linenumber_table|ConstMethodFlags::_misc_has_linenumber_table")
	b.PoolSize, b.PoolHolder, b.ClassName = l.size("ConstantPool"), l.member("ConstantPool::_pool_holder"), l.member("Klass::_name")
	if l.has("ConstantPool::_source_file_name_index") {
		b.PoolSource = l.member("ConstantPool::_source_file_name_index")
	} else {
		b.ClassSource = l.member("InstanceKlass::_source_file_name_index")
	}
	b.SymbolLength, b.SymbolBody = l.first("Symbol::_length"), l.member("Symbol::_body")
	b.SymbolReferences = l.first("Symbol::_hash_and_refcount|Symbol::_refcount")
}

// continuations finds what is not published among the file's symbols, which OpenJDK's own build leaves there.
// Without them, only the stacks that have frozen frames are incomplete.
func (l *layout) continuations(b *stepBuild) {
	const chunk = "_ZN26jdk_internal_vm_StackChunk"
	symbols := &layout{vmStructs: &vmStructs{variables: maps.Clone(l.variables)}, bias: l.bias}
	for _, prefix := range []string{"_ZN17ContinuationEntry", "_ZN23InstanceStackChunkKlass", chunk, "_ZN28jdk_internal_vm_Continuation", "Use", "ZGenerational"} {
		found, _ := l.image.file.Symbols(prefix)
		for _, symbol := range found {
			symbols.variables[symbol.Name] = symbol.Address
		}
	}
	c, variable := b.Continuations, symbols.variable
	c.EntryPc, c.Tail = variable("_ZN17ContinuationEntry10_return_pcE"), variable("_ZN28jdk_internal_vm_Continuation12_tail_offsetE")
	c.ChunkParent, c.ChunkSp, c.ChunkBottom = variable(chunk+"14_parent_offsetE"), variable(chunk+"10_sp_offsetE"), variable(chunk+"14_bottom_offsetE")
	c.ChunkStack = variable("_ZN23InstanceStackChunkKlass16_offset_of_stackE")
	c.Compressed, c.Coloured = variable("UseCompressedOops"), variable("ZGenerational|UseZGC")
	c.OopBase = variable("CompressedOops::_base|CompressedOops::_narrow_oop._base")
	c.OopShift = variable("CompressedOops::_shift|CompressedOops::_narrow_oop._shift")
	if symbols.err == nil {
		b.Continuations = c
	}
}
