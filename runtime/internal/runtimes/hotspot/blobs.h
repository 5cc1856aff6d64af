/*
 * The code cache. It is up to three heaps of blocks, and each block holds a blob: the interpreter, some
 * stubs, or an nmethod. A heap has a map with a byte for each segment, which says how far to go back
 * towards the start of its block.
 *
 * An nmethod has a sorted table of descriptors. Each gives a pc its innermost scope, which is a method
 * and the index of a bytecode, and leads to the scope into which that was inlined.
 */
#pragma once

#include "layout.h"

#define KNOWN_VMS 256
#define FREE_SEGMENT 0xff
#define MAX_SEGMENT_HOPS 128
#define MAX_HALVINGS 24
#define NO_BCI 0xffffffff

/* Written without a lock: an entry torn by two writers fails its check. */
ARRAY(sonde_java_vms, struct vm, KNOWN_VMS);

INLINE u64 vm_key(struct walk *w)
{
	return mix(mix(w->space, 0), w->step.bias);
}

INLINE u64 vm_check(struct walk *w, const struct vm *vm)
{
	u64 check = vm_key(w);

#pragma unroll
	for (int i = 1; i < sizeof(*vm) / sizeof(u64); i++)
		check = mix(check, ((u64 *)vm)[i]);
	return check;
}

/* While the VM starts, some of this is zero. */
GLOBAL int load_vm(u32 slot)
{
	JAVA_WALK(slot, 0);
	struct vm *vm = &j->vm, *known = element(&sonde_java_vms, vm_key(w) % KNOWN_VMS);

	if (!known)
		return 0;
	*vm = *known;
	if (vm->check == vm_check(w, vm))
		return 0;

	u64 queue = user_word(w->step.bias + b->interpreter), array = user_word(w->step.bias + b->heaps);
	u64 count = USER(u32, array + b->array_length), heaps = user_word(array + b->array_data);

	vm->check = 0;
	vm->interpreter.from = user_word(queue + b->queue_buffer);
	vm->interpreter.to = vm->interpreter.from + USER(u32, queue + b->queue_limit);
	vm->call_stub_return = user_word(w->step.bias + b->call_stub_return);
#pragma unroll
	for (int i = 0; i < MAX_HEAPS; i++) {
		u64 heap = i < count ? user_word(heaps + i * sizeof(u64)) : 0;

		vm->heaps[i].memory.from = user_word(heap + b->heap_from);
		vm->heaps[i].memory.to = user_word(heap + b->heap_to);
		vm->heaps[i].map = user_word(heap + b->heap_map);
		vm->heaps[i].shift = USER(u32, heap + b->heap_shift) % 64;
	}
	return 0;
}

/* Call it only when the VM is known to have run Java. */
INLINE void remember_vm(struct walk *w, struct vm *vm)
{
	struct vm *known = vm->check ? NULL : element(&sonde_java_vms, vm_key(w) % KNOWN_VMS);

	if (known) {
		vm->check = vm_check(w, vm);
		*known = *vm;
	}
}

/* Returns the index of the heap that has an address, or MAX_HEAPS. */
GLOBAL u64 heap_of(u32 slot, u64 address)
{
	JAVA_WALK(slot, MAX_HEAPS);

#pragma unroll
	for (int i = 0; i < MAX_HEAPS; i++)
		if (holds(j->vm.heaps[i].memory, address))
			return i;
	return MAX_HEAPS;
}

INLINE bool in_code_cache(struct java_walk *j, u64 address)
{
	return holds(j->vm.heaps[0].memory, address) || holds(j->vm.heaps[1].memory, address) || holds(j->vm.heaps[2].memory, address);
}

/* Puts a blob's header in j->object. A small blob may be the last thing that can be read. */
INLINE bool read_blob(struct java_walk *j, u64 block)
{
	const struct build *b = &j->build;

	j->block = block;
	return (READ_INTO(j->object, block, b->block_bytes) || READ_INTO(j->object, block, at_most(rest_of_page(block), b->block_bytes))) &&
	       FIELD(u8, j->object, b->block_used) == true;
}

INLINE struct range blob_range(struct java_walk *j)
{
	u64 blob = j->block + j->build.block_header;

	return (struct range){blob, blob + FIELD(u32, j->object, j->build.blob_size)};
}

INLINE bool is_nmethod(struct java_walk *j)
{
	return FIELD(u16, j->object, j->build.blob_header_size) == j->build.nmethod_size;
}

INLINE u64 blob_part(struct java_walk *j, struct part part)
{
	u64 base = part.base ? FIELD(u64, j->object, part.base) : j->block + j->build.block_header;

	return part.offset ? base + FIELD(s32, j->object, part.offset) : base;
}

/* Differs for any other blob that takes the same block. */
INLINE u64 blob_fingerprint(struct java_walk *j)
{
	const struct build *b = &j->build;

	return mix(FIELD(u64, j->object, b->blob_name) + FIELD(u32, j->object, b->blob_size),
		   is_nmethod(j) ? FIELD(u32, j->object, b->nmethod_id) : 0);
}

/* Reads the blob that has an address, and returns whether there is one. */
GLOBAL int find_blob(u32 slot, u64 address)
{
	JAVA_WALK(slot, false);
	u64 index = heap_of(slot, address);

	if (index >= MAX_HEAPS)
		return false;

	struct heap *heap = &j->vm.heaps[index];
	u64 segment = (address - heap->memory.from) >> heap->shift;
	u8 back = FREE_SEGMENT;

#pragma nounroll
	for (int i = 0; i < MAX_SEGMENT_HOPS && back; i++) {
		back = USER(u8, heap->map + segment);
		if (back == FREE_SEGMENT)
			return false;
		segment -= back;
	}
	return !back && read_blob(j, heap->memory.from + (segment << heap->shift)) && holds(blob_range(j), address);
}

/* Narrows a range of descriptors towards the first one at or after a pc. */
GLOBAL int halve_descriptors(u32 slot, u64 pc)
{
	JAVA_WALK(slot, false);
	struct range *left = &j->descriptors;
	u64 middle = left->from + (left->to - left->from) / (2 * sizeof(struct descriptor)) * sizeof(struct descriptor);

	if (left->from >= left->to)
		return false;
	if (USER(s32, middle) < (s64)pc)
		left->from = middle + sizeof(struct descriptor);
	else
		left->to = middle;
	return true;
}

/* Sets j->scope to that of the first descriptor at or after an address, or 0. Returns whether that is the address's own. */
GLOBAL int find_scope(u32 slot, u64 address)
{
	JAVA_WALK(slot, false);
	u64 pc = address - blob_part(j, b->code), end = blob_part(j, b->descriptors_end);

	j->descriptors = (struct range){blob_part(j, b->descriptors), end};
	j->scope = 0;
	/* Such as the wrapper of a native method. */
	if (j->descriptors.from == end)
		return true;
#pragma nounroll
	for (int i = 0; i < MAX_HALVINGS && halve_descriptors(slot, pc); i++)
		;
	if (j->descriptors.from >= end)
		return false;

	struct descriptor found = USER(struct descriptor, j->descriptors.from);

	j->scope = found.scope;
	return found.pc == pc;
}

/* Decodes an UNSIGNED5 from j->bytes, and moves the cursor past it. */
INLINE u32 take_number(struct java_walk *j)
{
	u32 sum = 0;

#pragma unroll
	for (int i = 0; i < 5; i++) {
		u8 byte = FIELD(u8, j->bytes, j->cursor++);

		sum += (byte - j->build.excluded_bytes) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

/* Returns the method of j->scope or 0, sets j->bci, and moves to the next scope outwards. */
GLOBAL u64 take_scope(u32 slot)
{
	JAVA_WALK(slot, 0);
	u64 address = blob_part(j, b->scopes) + j->scope;

	if (!READ_INTO(j->bytes, address, 3 * 5) && !READ_INTO(j->bytes, address, rest_of_page(address)))
		return 0;
	j->cursor = 0;
	j->scope = take_number(j);

	u64 index = take_number(j);

	/* One more, so that a method's entry is zero. */
	j->bci = take_number(j);
	j->bci -= j->bci != 0;
	return index ? user_word(blob_part(j, b->metadata) + (index - 1) * sizeof(u64)) : 0;
}
