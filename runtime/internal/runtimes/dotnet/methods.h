/*
 * What names a method. Its name is in its assembly's metadata, on pages that the process may never have touched.
 * So the step sends the method's row there, and how to find and know the assembly, which user space then reads.
 */
#pragma once

#include "layout.h"

enum code_part {
	/* Of a method. One that was made at run time has only a name. */
	PART_METHOD,
	PART_BOUNDS, /* the JIT's table from offsets in the code to those in the IL */
	PART_NAME,
	/* Of a module. */
	PART_IMAGE,
	PART_HEADER,
	PART_PATH,
};

struct method_row {
	u64 module;
	u32 row, packs_bounds;
};

struct image {
	u64 base, is_mapped;
};

const enum code_part *dotnet_code_part SEC(".data.types");
const struct method_row *dotnet_method_row SEC(".data.types");
const struct image *dotnet_image SEC(".data.types");

/* The identity of every stub. */
enum special_code { STUB_CODE = 1 };

const enum special_code *dotnet_special_code SEC(".data.types");

#define HEADER_BYTES 256
#define DOS_MAGIC 0x5a4d
#define LAYOUT_MAPPED 1
#define STRING_BUFFER 16 /* an SString starts with its size in bytes */
#define MAX_PATH_BYTES 8192

#define METHOD_KIND 7
#define DYNAMIC_METHOD 7
#define IS_STUB 0x8000
#define ROW_BITS 24

#define HAS_PATCHPOINTS 1
#define HAS_RICH_INFO 2
#define MAX_BOUNDS_BYTES (MAX_PIECES * MIN_PAGE_SIZE)

/* A MethodTable of .NET 8. */
#define TYPE_SLOTS 8
#define TYPE_VIRTUALS 12
#define TYPE_CANONICAL 40
#define TYPE_FIXED_SLOTS 48
#define TYPE_SIZE 64
#define IS_NOT_CANONICAL 3
#define HAS_MODULE_OVERRIDE 0x10

/*
 * In .NET 8 a type has the module that it was loaded into. That is its own, unless it is instantiated over a
 * collectible type. It then has its own in the last of five optional slots, of which two are before the virtual methods.
 */
GLOBAL u64 module_of(u32 slot, u64 type)
{
	DOTNET_WALK(slot, 0);

	if (!b->has_module_overrides)
		return user_word(type + b->type_module);

	u64 canonical = user_word(type + TYPE_CANONICAL);

	if (canonical & IS_NOT_CANONICAL)
		type = canonical & ~(u64)IS_NOT_CANONICAL;

	u64 slots = USER(u16, type + TYPE_SLOTS), before = (slots & 1) + (slots >> 1 & 1) + (slots >> 2 & 1) + (slots >> 3 & 1);

	if (!(slots & HAS_MODULE_OVERRIDE))
		return user_word(type + b->type_module);
	if (before < 2)
		return user_word(type + TYPE_FIXED_SLOTS + (slots % 16 == 2 ? 0 : before) * sizeof(u64));
	return user_word(type + TYPE_SIZE + ((USER(u16, type + TYPE_VIRTUALS) + 7) / 8 + before - 2) * sizeof(u64));
}

/* The header has a hash of the assembly, or the time at which it was built. Returns 0 for a module without an image. */
GLOBAL u64 identify_module(u32 slot, u64 type)
{
	DOTNET_WALK(slot, 0);
	u64 file = user_word(user_word(module_of(slot, type) + b->module_assembly) + b->assembly_image);
	u64 layout = user_word(file + b->image_layout), base = user_word(layout + b->layout_base);

	if (!base)
		return 0;

	u64 path = user_word(file + b->image_path + STRING_BUFFER), size = USER(u32, file + b->image_path) % MAX_PATH_BYTES;
	u64 code = hash_user(slot, path, size, hash_user(slot, base, HEADER_BYTES, settings.seed));

	/* Such a module can be read only from this process. */
	if (size <= sizeof(u16) || USER(u16, base) != DOS_MAGIC)
		code = mix(mix(code, w->space), base);
	if (code_was_sent(code))
		return code;
	if (!send_user(slot, code, PART_HEADER, base, HEADER_BYTES) || !send_user(slot, code, PART_PATH, path, size) ||
	    !SEND_VALUE(w, code, PART_IMAGE, ((struct image){base, USER(u32, layout + b->layout_flags) & LAYOUT_MAPPED})))
		return 0;
	remember_code(code, code);
	hasten_stack(w);
	return code;
}

/* Returns the first of two numbers, and above it how many bytes both take. Each nibble has three bits, and a fourth if more follow. */
GLOBAL u64 bounds_size(u64 nibbles)
{
	u64 size = 0, ended = 0;

#pragma nounroll
	for (u64 i = 0; i < 16; i++, nibbles /= 16) {
		if (!ended)
			size = size << 3 | (nibbles & 7);
		ended += ~nibbles >> 3 & 1;
		OPAQUE(ended);
		OPAQUE(size);
		if (ended == 2)
			return size < MAX_BOUNDS_BYTES ? size | (i / 2 + 1) << 32 : 0;
	}
	return 0;
}

/* Returns where the sizes of the bounds and of the variables are, which the bounds follow. */
INLINE u64 find_bounds(struct dotnet_walk *d)
{
	u64 info = d->header ? user_word(d->header + d->build.header_debug_info) : 0;

	if (!info)
		return 0;

	u8 flags = USER(u8, info++);

	if (flags & HAS_PATCHPOINTS)
		info += d->build.patchpoint_size + USER(u32, info + d->build.patchpoint_locals) * sizeof(u32);
	if (flags & HAS_RICH_INFO)
		info += sizeof(u32) + USER(u32, info);
	return info;
}

GLOBAL u64 identify_row(u32 slot, u64 row)
{
	DOTNET_WALK(slot, 0);
	u64 bounds = find_bounds(d), sizes = bounds ? bounds_size(user_word(bounds)) : 0, size = (u32)sizes;
	u64 code = mix(mix(d->module_code, row), 0);

	bounds += sizes >> 32;
	if (size)
		code = hash_user(slot, bounds, size, code);
	if (code_was_sent(code))
		return code;
	if ((size && !send_user(slot, code, PART_BOUNDS, bounds, size)) || !SEND_VALUE(w, code, PART_METHOD, ((struct method_row){d->module_code, row, b->packs_bounds})))
		return 0;
	remember_code(code, code);
	return code;
}

/* The runtime makes its larger stubs as such methods too. */
GLOBAL u64 identify_dynamic_method(u32 slot)
{
	DOTNET_WALK(slot, 0);

	if (USER(u32, d->method + b->dynamic_method_flags) & IS_STUB)
		return STUB_CODE;

	u64 name = user_word(d->method + b->dynamic_method_name);
	s64 size = bpf_probe_read_user_str(d->bytes, sizeof(d->bytes), (void *)name) - 1;

	if (size <= 0)
		return 0;

	u64 code = hash_user(slot, name, size, settings.seed);

	if (!code_was_sent(code) && !send_user(slot, code, PART_NAME, name, size))
		return 0;
	remember_code(code, code);
	return code;
}

/* Returns the identity of d->method, or 0. A method's row is split between it and the chunk that holds it. */
GLOBAL u64 identify_method(u32 slot)
{
	DOTNET_WALK(slot, 0);

	if (!read_bytes(d, d->method, 16))
		return 0;
	if ((bytes_at(d, b->method_flags) & METHOD_KIND) == DYNAMIC_METHOD)
		return identify_dynamic_method(slot);

	u64 chunk = d->method - b->chunk_size - (u8)bytes_at(d, b->method_chunk_index) * b->method_alignment;
	u32 row = bytes_at(d, b->method_token) & ((1 << b->token_bits) - 1);

	row = (row | USER(u16, chunk + b->chunk_token_range) << b->token_bits) % (1 << ROW_BITS);
	d->module_code = identify_module(slot, user_word(chunk + b->chunk_type));
	return d->module_code ? identify_row(slot, row) : 0;
}
