/* Where a build of CoreCLR keeps things, and the state of one step. layout.go fills in the build. */
#pragma once

#include "names.h"
#include "window.h"

/* The members are named after the runtime's structures. */
struct build {
	u64 range_map;   /* from the code's bias */
	u16 is_indirect; /* whether that holds the map's address instead */

	u16 fragment_begin, fragment_end, fragment_section, fragment_next;
	u16 section_begin, section_flags, section_heap, section_module;
	u16 heap_map_base, heap_map;
	u16 header_debug_info, header_method, header_function_count, header_functions, last_stub_kind;
	u16 patchpoint_size, patchpoint_locals, packs_bounds;

	u16 module_precompiled, precompiled_composite, precompiled_function_count, precompiled_functions, precompiled_buckets;

	u16 method_token, method_chunk_index, method_flags, method_alignment, token_bits;
	u16 dynamic_method_flags, dynamic_method_name;
	u16 chunk_size, chunk_type, chunk_token_range;
	u16 type_module, has_module_overrides;

	u16 module_assembly, assembly_image, image_path, image_layout, layout_base, layout_flags;
};

/* What is known of one address. Native code has no rule. */
struct site {
	u64 check, code;
	u32 place, rule;
};

/* In a place, says that the frame has only called a funclet of its own, which stands for the method. */
enum place_flag { CALLS_FUNCLET = 1 << 30 };

/* A method's body or one of its funclets, counted from the start of the section. */
struct function {
	u32 begin, end, unwind_info;
};

/* What the code at an address is. */
enum origin { NOT_MANAGED, STUB, METHOD, NOT_READABLE };

struct dotnet_walk {
	u64 pc, sp, fp;
	bool exact;
	u64 salt;
	u64 found_pc; /* whose site this is, also if it may not be remembered */
	struct site site;

	struct build build;
	bool lasts; /* whether the site will always be the same */
	u64 section, base, buckets;
	u64 header; /* 0 for precompiled code */
	u64 method, method_start, module_code;

	/* The search of a table of functions. */
	u64 functions;
	u32 function_count, low, high, middle, probe, index;
	bool skipped;
	struct function function;

	/* The frame as far as it has been worked out: the bytes below the return address, and how many of those are above rbp's place. */
	s32 frame_bytes, above_saved_fp, probed_bytes;
	bool by_fp, saves_fp, probes;
	u32 at;

	u64 scanned, scan_end, last_word;
	u64 listed_pcs[64];

	u8 bytes[256 + sizeof(u64)];
};

const struct build *dotnet_build SEC(".data.types");
const enum place_flag *dotnet_place_flag SEC(".data.types");
/* A test sets up these two. */
const struct walk *dotnet_core_state SEC(".data.types");
const struct dotnet_walk *dotnet_state SEC(".data.types");

/* Declares w, d and b. */
#define DOTNET_WALK(slot, otherwise)                              \
	WALK(slot, otherwise);                                    \
	struct dotnet_walk *d = TEMPORARY(struct dotnet_walk, w); \
	__attribute__((unused)) const struct build *b = &d->build

/* A read that fails gives zero. */
#define USER(type, address)                                                      \
	({                                                                       \
		type value_;                                                     \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                          \
	})

/* Returns eight of d->bytes, the first one lowest. */
INLINE u64 bytes_at(struct dotnet_walk *d, u64 index)
{
	OPAQUE(index);
	return VALUE_AT(u64, d->bytes[index % 256]);
}

/* Fills so many of d->bytes. Those in a second page that cannot be read are zero. */
INLINE bool read_bytes(struct dotnet_walk *d, u64 address, const u64 size)
{
	u64 in_page = MIN_PAGE_SIZE - address % MIN_PAGE_SIZE;

	if (!bpf_probe_read_user(d->bytes, size, (void *)address))
		return true;
	OPAQUE(in_page);
	return in_page < size && !bpf_probe_read_user(d->bytes, in_page, (void *)address);
}
