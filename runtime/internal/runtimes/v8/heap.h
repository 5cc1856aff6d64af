/* The state of V8's step, and reading the objects of V8's heap. */
#pragma once

#include "names.h"

#define MAX_INLINED 128
#define MAX_PENDING_STRINGS 16
#define MAX_TEXT_BYTES 1024

/* What every release has in common. An offset counts from an object's start, which is one below a pointer to it. */
#define HEAP_TAG 1
#define WEAK_TAG 2ULL
#define MAP_TYPE 12
#define ARRAY_LENGTH 8
#define ARRAY_DATA 16
#define STRING_LENGTH 12
#define STRING_FIRST 16  /* the characters, or the string that holds them */
#define STRING_SECOND 24 /* the rest of a cons, the start of a slice, or the address of external characters */
#define STRING_TYPES 128
#define STRING_FORM 7
#define STRING_ONE_BYTE 8
#define STRING_UNCACHED 16

enum string_form { SEQUENTIAL, CONS, EXTERNAL, SLICED, THIN = 5 };

/* layout.go and builtins.go fill it in. */
struct build {
	u64 file, constants; /* its number among those of V8, and where its constants are from the code's bias */
	u32 constants_size;
	u32 builtins, builtins_size; /* in the file */
	/* Where a thread keeps its isolate: some words of a module's thread-local block, or else near the thread pointer. */
	s32 isolate_slots;
	u16 isolate_slot_count;
	u16 isolate_exit_fp, isolate_handler, isolate_fast_fp, isolate_fast_pc;
	u16 first_function_type, last_function_type, shared_type, script_type, scope_type, bytecode_type, positions_type, stream_type;
	bool in_module, with_lines, entry_saves_fast_call, wraps_shared, has_maglev;
	u8 major; /* of the version */
	u8 entry_frame, construct_entry_frame, wasm_frame, regexp_frame; /* markers */
	u8 function_shared, shared_name, shared_script, shared_literal;
	u8 script_source, script_name, script_id;
	u8 scope_flags, scope_locals, scope_start; /* the last is 0 where it follows the names */
	u8 bytecode_positions, bytecode_data;
	u8 stream_code, stream_instructions; /* the first is 0 where the stream is the code object */
	u8 code_data, code_table, code_flags, code_size, baseline_kind;
	u8 deopt_literals, deopt_shared, deopt_inlinings; /* indexes */
};

/* What the step does next. Calls cannot nest, so each is a function that says which follows. */
enum stage { TAKE_KNOWN_FRAME, START_AT_EXIT, TAKE_FRAME, LEAVE_REGEXP, FIND_CODE, SEARCH_CODE, RECALL_FUNCTION, SEND_SCRIPT, SEND_FUNCTION, LIST_FRAME, NEXT_INLINED };

/* The first also stands for a builtin, and for code that has not been found. */
enum tier { INTERPRETED, BASELINE, MAGLEV, TURBOFAN };

/* Characters that lie in one piece. */
struct text {
	u64 address;
	u32 length, width;
};

struct v8_walk {
	struct build build;
	enum stage stage, after_function;
	bool with_lines, in_segment;

	/* The frame. Nothing below sp is valid. */
	u64 pc, sp, fp, caller_pc, caller_fp, frame_shared;
	u64 saved_bytecode, saved_offset; /* if it is interpreted */
	u64 segment_sp;
	u64 entry_fp; /* unless 0, fp is still among the native frames that lie above this entry frame */
	bool exact;
	bool innermost; /* pc may be in code that has no frame */
	bool frameless; /* and has been found to be in such a function */
	u8 guesses;     /* how many words of the stack have been tried for pc */

	/* The words that decide what a frame is listed as. In recursion they are those of the last, which was listed so. */
	u64 last_likeness, last_code;
	u64 site_key; /* 0 unless the frame is to be remembered */
	u32 last_place;

	/* Its code. */
	enum tier tier;
	u32 place, instruction_bytes, metadata_bytes;
	u64 stream, stream_map, cursor, searched_page;
	u64 data;  /* optimised code's for the deoptimiser, or else the bytecode */
	u64 table; /* optimised code's positions, or baseline code's offsets in the bytecode */
	u64 code_key, outer, literals;
	u32 inlined_count, inlined_next;
	u64 inlined[MAX_INLINED];

	/* The function that is being identified. */
	u64 shared, identified, name_or_scope, function_key, function;
	u64 script, script_key, script_code;
	s32 function_start;

	struct text text;
	u32 text_bytes, pending_count;
	u64 pending[MAX_PENDING_STRINGS];
	u8 object[256 + sizeof(u64)];
};

#define V8_WALK(slot, otherwise) \
	WALK(slot, otherwise);   \
	struct v8_walk *p = TEMPORARY(struct v8_walk, w)

#define FIELD(type, p, offset) (VALUE_AT(type, (p)->object[offset]))

INLINE bool read_object(struct v8_walk *p, u64 object, u8 size)
{
	return object & HEAP_TAG && !bpf_probe_read_user(p->object, size, (void *)object - HEAP_TAG);
}

INLINE u64 field(u64 object, u64 offset)
{
	return user_word(object - HEAP_TAG + offset);
}

INLINE u64 item(u64 array, u64 index)
{
	return field(array, ARRAY_DATA + 8 * index);
}

INLINE u32 small_integer(u64 word)
{
	return word >> 32;
}

INLINE u32 array_length(u64 array)
{
	return small_integer(field(array, ARRAY_LENGTH));
}

#define NO_TYPE 0xffff

/* The collector leaves the new address of an object in place of its map, and the rest as it was. */
INLINE u16 type_by_map(u64 map)
{
	u16 type;

	if (!(map & HEAP_TAG))
		map = user_word(map);
	return bpf_probe_read_user(&type, sizeof(type), (void *)map - HEAP_TAG + MAP_TYPE) ? NO_TYPE : type;
}

INLINE u16 type_of(u64 object)
{
	return object & HEAP_TAG ? type_by_map(field(object, 0)) : NO_TYPE;
}

INLINE u32 string_length(u64 string)
{
	return field(string, STRING_LENGTH - 4) >> 32;
}

/* Sets p->text, which is empty for anything but a string. Returns a cons of two strings that it meets, or else 0. */
INLINE u64 find_text(struct v8_walk *p, u64 string)
{
	u64 skipped = 0;
	u32 length = string_length(string);

	p->text = (struct text){};
#pragma nounroll
	for (int i = 0; i < 4; i++) {
		u16 type = type_of(string);
		u32 form = type & STRING_FORM, width = type & STRING_ONE_BYTE ? 1 : 2;

		if (type >= STRING_TYPES || (form == EXTERNAL && type & STRING_UNCACHED))
			break;
		if (form == SEQUENTIAL || form == EXTERNAL) {
			u64 address = form == EXTERNAL ? field(string, STRING_SECOND) : string - HEAP_TAG + STRING_FIRST;

			p->text = (struct text){address + skipped * width, length, width};
			break;
		}
		if (form == CONS && string_length(field(string, STRING_SECOND)))
			return string;
		if (form == SLICED)
			skipped += small_integer(field(string, STRING_SECOND));
		string = field(string, STRING_FIRST);
	}
	return 0;
}

GLOBAL int find_flat_text(u32 slot, u64 string)
{
	V8_WALK(slot, 0);

	find_text(p, string);
	return 0;
}

/* Starts each piece of a name. Its characters follow, padded to a whole word. */
struct piece_header {
	u32 bytes, width;
};

/* Adds the next pending string to the name in the window. */
GLOBAL int gather_piece(u32 slot)
{
	V8_WALK(slot, 0);
	u64 top = --p->pending_count, cons = find_text(p, p->pending[top % MAX_PENDING_STRINGS]);

	if (cons) {
		if (top + 2 > MAX_PENDING_STRINGS)
			return p->pending_count = p->text_bytes = 0;
		OPAQUE(top);
		p->pending[top % MAX_PENDING_STRINGS] = field(cons, STRING_SECOND);
		p->pending[(top + 1) % MAX_PENDING_STRINGS] = field(cons, STRING_FIRST);
		p->pending_count = top + 2;
		return 0;
	}

	u64 at = p->text_bytes, bytes = (u64)p->text.length * p->text.width;

	OPAQUE(at);
	OPAQUE(bytes);
	if (!bytes || at >= MAX_TEXT_BYTES)
		return 0;
	if (bytes > MAX_TEXT_BYTES)
		bytes = MAX_TEXT_BYTES;
	at &= -8;
	*(struct piece_header *)&w->window[at] = (struct piece_header){bytes, p->text.width};
	VALUE_AT(u64, w->window[at + ((bytes + 7) & -8)]) = 0;
	if (bpf_probe_read_user(&w->window[at + 8], bytes, (void *)p->text.address))
		return p->pending_count = p->text_bytes = 0;
	p->text_bytes = at + 8 + ((bytes + 7) & -8);
	return 0;
}

GLOBAL u64 hash_gathered(u32 slot, u64 hash)
{
	V8_WALK(slot, 0);

#pragma nounroll
	for (u32 at = 0; at < 2 * MAX_TEXT_BYTES + 8 && at < READ_ONCE(p->text_bytes); at += 8)
		hash = mix(hash, VALUE_AT(u64, w->window[at]));
	return hash;
}

/* Copies a string of any form to the window, and mixes it into a hash. */
INLINE u64 gather_name(u32 slot, struct walk *w, struct v8_walk *p, u64 string, u64 hash)
{
	w->window_size = p->text_bytes = 0;
	p->pending[0] = string;
	p->pending_count = 1;
#pragma nounroll
	for (int i = 0; i < 4 * MAX_PENDING_STRINGS && READ_ONCE(p->pending_count); i++)
		gather_piece(slot);
	return hash_gathered(slot, hash);
}

INLINE bool send_gathered(struct walk *w, struct v8_walk *p, u64 code, u8 part)
{
	return send_window(w, code, part, 0, p->text_bytes % MIN_PAGE_SIZE);
}
