/*
 * Compiled code: finding it from a pc, and sending the tables that say what is inlined where.
 *
 * A function may run other code than the frame does, so the code is found by its header, which precedes
 * the instructions in an InstructionStream. That is searched for backwards, once for each place.
 * V8's builtins have no headers. They lie in its file, and in copies of that part.
 */
#pragma once

#include "functions.h"

#include ARCH_HEADER(frames.h)

#define CODE_ALIGNMENT 32
#define MAX_CODE_BYTES (512 << 10)
#define CODE_KIND 15
#define DEOPT_TRANSLATIONS 0
#define DEOPT_INLINED_COUNT 1
#define WRAPPER_SHARED 8
#define STREAM_HINTS 16384

/* For 64 bytes of code, a guess of their stream, which is checked before use. For a page that has none, its key. */
ARRAY(sonde_v8_streams, u64, STREAM_HINTS);

enum search { SEARCH_FAILED, SEARCH_FOUND, SEARCH_ON };

INLINE u64 page_key(struct walk *w, u64 pc)
{
	return code_key(w, pc / MIN_PAGE_SIZE, 1);
}

INLINE u64 *stream_hint(u64 key)
{
	return element(&sonde_v8_streams, key % STREAM_HINTS);
}

INLINE bool is_optimised(struct v8_walk *p)
{
	return p->tier > BASELINE;
}

INLINE u64 instruction_at(struct v8_walk *p)
{
	return p->pc - 1 + p->exact;
}

/* Describes the code of a stream if that holds the pc. Returns SEARCH_ON if the address is no stream's. */
INLINE enum search read_stream(struct v8_walk *p, u64 stream)
{
	const struct build *b = &p->build;
	u8 code_bytes = (b->code_size > b->code_flags ? b->code_size : b->code_flags) + sizeof(u64);

	if (!read_object(p, stream, b->stream_code ? b->stream_code + sizeof(u64) : code_bytes))
		return SEARCH_ON;

	u64 map = FIELD(u64, p, 0), offset = instruction_at(p) - (stream - HEAP_TAG + b->stream_instructions);

	if (map != p->stream_map && type_by_map(map) != b->stream_type)
		return SEARCH_ON;
	p->stream_map = map;
	if (b->stream_code && !read_object(p, FIELD(u64, p, b->stream_code), code_bytes))
		return SEARCH_FAILED;
	p->instruction_bytes = FIELD(u32, p, b->code_size);
	if (offset >= p->instruction_bytes)
		return SEARCH_FAILED;
	p->stream = stream;
	p->metadata_bytes = FIELD(u64, p, b->code_size) >> 32;
	p->place = offset + 1;
	p->data = FIELD(u64, p, b->code_data);
	p->table = FIELD(u64, p, b->code_table);

	u32 kind = FIELD(u32, p, b->code_flags) & CODE_KIND;

	/* The kinds of the three compilers follow one another. */
	p->tier = kind < b->baseline_kind ? INTERPRETED : BASELINE + kind - b->baseline_kind;
	return SEARCH_FOUND;
}

/* Returns SEARCH_ON if it must be searched for. */
GLOBAL int recall_stream(u32 slot)
{
	V8_WALK(slot, SEARCH_FAILED);
	u64 pc = instruction_at(p), key = page_key(w, pc), *hint = stream_hint(key);

	if (!hint || *hint == key)
		return SEARCH_FAILED;
	hint = stream_hint(code_key(w, pc / 64, 0));
	if (hint && read_stream(p, READ_ONCE(*hint)) == SEARCH_FOUND)
		return SEARCH_FOUND;
	p->cursor = (pc & -CODE_ALIGNMENT) - p->build.stream_instructions;
	p->searched_page = 0;
	return SEARCH_ON;
}

/* True of a map, and of the address to which the collector has moved an object. */
INLINE bool may_start_object(u64 word)
{
	u64 stray_bits = word & (~0ULL << USER_ADDRESS_BITS | 6);

	OPAQUE(stray_bits);
	return !stray_bits && word >> 20;
}

/* Moves the cursor back to the next word that may start a stream, and tries that. It goes no further than one page. */
GLOBAL int search_page(u32 slot)
{
	V8_WALK(slot, SEARCH_FAILED);
	u64 page = p->cursor & -MIN_PAGE_SIZE;

	if (p->pc - page > MAX_CODE_BYTES)
		return SEARCH_FAILED;
	w->window_size = 0;
	if (page != p->searched_page && bpf_probe_read_user(w->window, MIN_PAGE_SIZE, (void *)page))
		return SEARCH_FAILED;
	p->searched_page = page;
#pragma nounroll
	for (int i = 0; i < 32 && READ_ONCE(p->cursor) >= page; i++) {
		u64 at = READ_ONCE(p->cursor);

		p->cursor = at - CODE_ALIGNMENT;
		if (may_start_object(VALUE_AT(u64, w->window[at & (MIN_PAGE_SIZE - 8)])))
			return read_stream(p, at + HEAP_TAG);
	}
	return SEARCH_ON;
}

/* A word of the stack may lead to code that has been freed, so only a real pc shows that a page has none. */
INLINE void remember_search(struct walk *w, struct v8_walk *p, enum search search)
{
	u64 pc = instruction_at(p), key = search == SEARCH_FOUND ? code_key(w, pc / 64, 0) : page_key(w, pc);
	u64 *hint = stream_hint(key);

	if (hint && (search == SEARCH_FOUND || !p->guesses))
		*hint = search == SEARCH_FOUND ? p->stream : key;
}

/* Returns the function that optimised code was compiled from. */
INLINE u64 code_owner(struct v8_walk *p)
{
	u64 shared = item(p->data, p->build.deopt_shared);

	return p->build.wraps_shared ? field(shared, WRAPPER_SHARED) : shared;
}

/* For a frame without compiled code. Returns false if it is clearly a builtin's. */
INLINE bool use_bytecode(struct v8_walk *p)
{
	p->data = p->saved_bytecode;
	p->place = small_integer(p->saved_offset) + HEAP_TAG - p->build.bytecode_data + 1;
	p->stream = p->table = p->instruction_bytes = 0;
	return p->data & ~p->saved_offset & HEAP_TAG;
}

/* It is also the code's identity: two compilations seldom come out the same. */
INLINE u64 key_of_code(struct v8_walk *p)
{
	return mix(mix(mix(mix(mix(p->function_key, p->stream), p->data), p->table), p->instruction_bytes), 0);
}

INLINE u64 code_positions(struct v8_walk *p)
{
	return is_optimised(p) ? p->table : field(p->data, p->build.bytecode_positions);
}

INLINE bool send_array(u32 slot, u64 code, enum part part, u64 array, u64 item_bytes)
{
	return send_user(slot, code, part, array - HEAP_TAG + ARRAY_DATA, array_length(array) * item_bytes);
}

INLINE bool send_inlining(u32 slot, struct walk *w, struct v8_walk *p, u64 code)
{
	if (!send_array(slot, code, PART_INLININGS, item(p->data, p->build.deopt_inlinings), 1) ||
	    !send_array(slot, code, PART_DEOPT, p->data, 8))
		return false;
#pragma nounroll
	for (int i = 0; i < MAX_INLINED; i++)
		w->addresses[i] = READ_ONCE(p->inlined[i]);
	return send_window(w, code, PART_INLINED, 0, p->inlined_count % (2 * MAX_INLINED) * sizeof(u64));
}

INLINE bool send_baseline(u32 slot, struct v8_walk *p, u64 code)
{
	return send_array(slot, code, PART_OFFSETS, p->table, 1) &&
	       send_user(slot, code, PART_BYTECODE, p->data - HEAP_TAG + p->build.bytecode_data, array_length(p->data));
}

INLINE bool send_maglev(u32 slot, struct v8_walk *p, u64 code, bool has_positions)
{
	u64 instructions = p->stream - HEAP_TAG + p->build.stream_instructions;

	return send_user(slot, code, PART_SAFEPOINTS, instructions + p->instruction_bytes, p->metadata_bytes) &&
	       send_array(slot, code, PART_TRANSLATIONS, item(p->data, DEOPT_TRANSLATIONS), 1) &&
	       (has_positions || send_user(slot, code, PART_INSTRUCTIONS, instructions, p->instruction_bytes));
}

/* Sends the tables, once the inlined functions have been identified. Returns false if the buffer is full. */
INLINE bool send_code(u32 slot, struct walk *w, struct v8_walk *p)
{
	const struct build *b = &p->build;
	u64 code = p->code_key, positions = code_positions(p);
	u32 bytes = positions_bytes(p, positions);

	if ((is_optimised(p) && !send_inlining(slot, w, p, code)) || (p->tier == BASELINE && !send_baseline(slot, p, code)) ||
	    (p->tier == MAGLEV && b->has_maglev && !send_maglev(slot, p, code, bytes)))
		return false;
	return send_user(slot, code, PART_POSITIONS, positions - HEAP_TAG + ARRAY_DATA, bytes) &&
	       SEND_VALUE(w, code, PART_HEADER, ((struct record){p->outer, 0, bytes, RECORD_CODE, 0, b->deopt_inlinings + 1, b->major, p->tier}));
}
