/*
 * From an address to its method and function, as the runtime's ExecutionManager finds them.
 *
 * A radix tree leads to the section. One of the JIT's has a map of nibbles that says where each method starts,
 * and a header before that has the method's functions. A precompiled image has one table of functions,
 * and a hash table from the entry points that have been used to their methods.
 *
 * The kernel cannot read a page of an image that the process has not touched. So the search of a table skips such pages.
 */
#pragma once

#include "layout.h"

#define MAP_LEVELS 5
#define CHUNK_SHIFT 17
#define MAX_FRAGMENTS 32
#define SECTION_COLLECTIBLE 1
#define SECTION_CODE_HEAP 2

/* A unit of the map has eight nibbles, the first one highest, each for a bucket of code. */
#define BUCKET_BYTES 32
#define UNIT_BYTES (8 * BUCKET_BYTES)
#define FIRST_POINTER_NIBBLE 9
#define MAX_UNITS 2048

#define MAX_PROBES 1024
#define MAX_FUNCLETS 256
#define BUCKET_SLOTS 4
#define MAX_BUCKET_TRIES 16
#define COLLIDED (1ULL << 63)

/* The lowest bit of each pointer in the tree says whether it is collectible. */
GLOBAL u64 find_section(u32 slot, u64 address)
{
	DOTNET_WALK(slot, 0);
	u64 node = w->step.bias + b->range_map;

	if (b->is_indirect)
		node = user_word(node);
#pragma nounroll
	for (int level = MAP_LEVELS - 1; level >= 0 && node; level--)
		node = user_word(node + (u8)(address >> (CHUNK_SHIFT + 8 * level)) * sizeof(u64)) & ~1ULL;
#pragma nounroll
	for (int i = 0; i < MAX_FRAGMENTS && node && read_bytes(d, node, 64); i++) {
		if (holds((struct range){bytes_at(d, b->fragment_begin), bytes_at(d, b->fragment_end)}, address))
			return bytes_at(d, b->fragment_section);
		node = bytes_at(d, b->fragment_next) & ~1ULL;
	}
	return 0;
}

enum search { SEARCH_FAILED, SEARCH_FOUND, SEARCH_ON };

INLINE bool read_function(struct dotnet_walk *d, u64 index, struct function *function)
{
	return !bpf_probe_read_user(function, sizeof(*function), (void *)d->functions + index * sizeof(*function));
}

/* The functions from d->middle up to d->probe cannot be read. */
GLOBAL int probe_function(u32 slot, u32 offset)
{
	DOTNET_WALK(slot, SEARCH_FAILED);

	if (d->low >= d->high)
		return SEARCH_FAILED;
	if (d->probe >= d->high) {
		d->high = d->middle;
		d->skipped = true;
	} else if (!read_function(d, d->probe, &d->function)) {
		u64 rest_of_page = MIN_PAGE_SIZE - (d->functions + (u64)d->probe * sizeof(struct function)) % MIN_PAGE_SIZE;

		d->probe += (rest_of_page + sizeof(struct function) - 1) / sizeof(struct function);
		return SEARCH_ON;
	} else if (offset < d->function.begin) {
		d->high = d->middle;
		d->skipped = d->probe != d->middle;
	} else if (offset >= d->function.end) {
		d->low = d->probe + 1;
	} else {
		d->index = d->probe;
		return SEARCH_FOUND;
	}
	d->probe = d->middle = d->low + (d->high - d->low) / 2;
	return SEARCH_ON;
}

/* Sets d->function and d->index. Failing that, d->skipped says whether the address may be in one that cannot be read. */
GLOBAL int find_function(u32 slot, u64 address)
{
	DOTNET_WALK(slot, false);
	enum search search = SEARCH_ON;

	d->low = d->skipped = 0;
	d->high = d->function_count;
	d->probe = d->middle = d->high / 2;
#pragma nounroll
	for (int i = 0; i < MAX_PROBES && search == SEARCH_ON; i++)
		search = probe_function(slot, address - d->base);
	d->skipped |= search == SEARCH_ON;
	return search == SEARCH_FOUND;
}

/* Returns one more than the last start in a unit that is not after an offset from the map's base, or 0. */
GLOBAL u64 start_in_unit(u32 unit, u64 first, u64 offset)
{
	/* In .NET 10, a unit that one method covers has that method's start instead. */
	if (unit % 16 >= FIRST_POINTER_NIBBLE)
		return (unit & ~15) + (unit % 16 - FIRST_POINTER_NIBBLE) * 4 + 1;
#pragma nounroll
	for (int bucket = 7; bucket >= 0 && unit; bucket--, unit /= 16) {
		u64 start = first + bucket * BUCKET_BYTES + (unit % 16 - 1) * 4;

		if (unit % 16 && start <= offset)
			return start + 1;
	}
	return 0;
}

GLOBAL u64 find_method_start(u32 slot, u64 heap, u64 address)
{
	DOTNET_WALK(slot, 0);
	u64 base = user_word(heap + b->heap_map_base), map = user_word(heap + b->heap_map), offset = address - base, start = 0;

#pragma nounroll
	for (u64 i = 0; i < MAX_UNITS && !start; i++) {
		u64 unit = offset / UNIT_BYTES - i;

		OPAQUE(unit);
		if ((s64)unit < 0)
			break;
		start = start_in_unit(USER(u32, map + unit * sizeof(u32)), unit * UNIT_BYTES, offset);
	}
	return start ? base + start - 1 : 0;
}

INLINE enum origin find_jitted(u32 slot, struct dotnet_walk *d, u64 address)
{
	const struct build *b = &d->build;

	d->method_start = find_method_start(slot, user_word(d->section + b->section_heap), address);
	if (!d->method_start || bpf_probe_read_user(&d->header, sizeof(u64), (void *)d->method_start - sizeof(u64)))
		return NOT_READABLE;
	if (d->header <= b->last_stub_kind)
		return STUB;
	d->method = user_word(d->header + b->header_method);
	d->functions = d->header + b->header_functions;
	d->function_count = USER(u32, d->header + b->header_function_count);
	return find_function(slot, address) ? METHOD : NOT_READABLE;
}

/* Returns the method whose precompiled code starts at an address, or 0. The number of buckets has the place of a first one. */
GLOBAL u64 method_entered_at(u32 slot, u64 entry)
{
	DOTNET_WALK(slot, 0);
	struct bucket {
		u64 keys[BUCKET_SLOTS], values[BUCKET_SLOTS];
	} *bucket = (void *)d->bytes;
	u32 size = user_word(d->buckets), hash = entry >> 2;

	if (size < 2)
		return 0;

	u32 stride = 1 + ((u32)(entry >> 5) + 1) % (size - 1);

#pragma nounroll
	for (int try = 0; try < MAX_BUCKET_TRIES; try++, hash += stride) {
		if (bpf_probe_read_user(bucket, sizeof(*bucket), (void *)d->buckets + (1ULL + hash % size) * sizeof(*bucket)))
			break;
#pragma unroll
		for (int i = 0; i < BUCKET_SLOTS; i++)
			if (bucket->keys[i] == entry)
				return bucket->values[i] << 1;
		if (!(bucket->values[0] & COLLIDED))
			break;
	}
	return 0;
}

/* A method's funclets follow it in the table. */
GLOBAL u64 find_precompiled_method(u32 slot)
{
	DOTNET_WALK(slot, 0);
	u64 method = 0;

#pragma nounroll
	for (u64 i = 0; i < MAX_FUNCLETS && !method; i++) {
		u64 index = READ_ONCE(d->index) - i;

		OPAQUE(index);

		u32 begin = (s64)index < 0 ? 0 : USER(u32, d->functions + index * sizeof(struct function));

		if (!begin)
			break;
		method = method_entered_at(slot, d->base + begin);
	}
	return method;
}

INLINE enum origin find_precompiled(u32 slot, struct dotnet_walk *d, u64 module, u64 address)
{
	const struct build *b = &d->build;
	u64 info = user_word(module + b->module_precompiled);

	/* It starts by pointing back, which shows that the offset holds for this build. */
	if (user_word(info) != module)
		return NOT_READABLE;
	d->functions = user_word(info + b->precompiled_functions);
	d->function_count = USER(u32, info + b->precompiled_function_count);
	d->buckets = user_word(user_word(info + b->precompiled_composite) + b->precompiled_buckets);
	if (!find_function(slot, address))
		return d->skipped ? NOT_READABLE : STUB;
	d->method = find_precompiled_method(slot);
	return d->method ? METHOD : NOT_READABLE;
}

/* For a method's code, sets d->method and d->function. */
GLOBAL int find_code(u32 slot, u64 address)
{
	DOTNET_WALK(slot, NOT_READABLE);
	const struct build *build = runtime_build(w);

	if (!build)
		return NOT_READABLE;
	d->build = *build;
	d->lasts = true;
	d->header = 0;
	d->section = find_section(slot, address);
	if (!d->section)
		return NOT_MANAGED;
	if (!read_bytes(d, d->section, 64))
		return NOT_READABLE;

	u64 flags = bytes_at(d, b->section_flags), module = bytes_at(d, b->section_module);

	d->base = bytes_at(d, b->section_begin);
	d->lasts = !(flags & SECTION_COLLECTIBLE);
	if (flags & SECTION_CODE_HEAP)
		return find_jitted(slot, d, address);
	return module ? find_precompiled(slot, d, module, address) : STUB;
}

/* Returns whether an address is the start of a funclet in the table that was last searched. */
INLINE bool starts_funclet(u32 slot, struct dotnet_walk *d, u64 address)
{
	if (!find_function(slot, address) || d->base + d->function.begin != address)
		return false;
	return d->header ? d->index : !method_entered_at(slot, address);
}
