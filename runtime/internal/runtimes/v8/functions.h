/*
 * Identities of functions and scripts. A function is a SharedFunctionInfo, which all its closures share.
 * The stages here turn p->shared into p->function, and go on with p->after_function.
 */
#pragma once

#include "heap.h"

#define SOURCE_PARTS 4
#define PART_BYTES (MAX_PIECES * MIN_PAGE_SIZE)

#define SCRIPT_LINE_OFFSET 24
#define SHARED_DATA 8
#define DEBUG_INFO_SCRIPT 24
#define SCOPE_LOCAL_COUNT 24
#define SCOPE_MAX_INLINE_NAMES 75
#define SCOPE_SAVES_CLASS (1 << 10)
#define SCOPE_HAS_NAME (3 << 12)
#define SCOPE_HAS_INFERRED_NAME (1 << 14)

/* Identities that stand for no sent code. */
enum label { LABEL_UNKNOWN, LABEL_WASM, LABEL_REGEXP, LABEL_HIDDEN };

enum record_type { RECORD_SCRIPT = 1, RECORD_FUNCTION, RECORD_CODE };

/* The header is sent last. Code has no name, and only a script has a source, in several parts. */
enum part {
	PART_HEADER,
	PART_NAME,
	PART_SOURCE,
	PART_POSITIONS = PART_SOURCE,
	PART_INSTRUCTIONS = PART_POSITIONS, /* if Maglev has made no table of those */
	/* Optimised code has these three, baseline code the next two, and Maglev's the last two as well. */
	PART_INLININGS,
	PART_INLINED,
	PART_DEOPT,
	PART_OFFSETS,
	PART_BYTECODE,
	PART_SAFEPOINTS = PART_OFFSETS,
	PART_TRANSLATIONS,
};

struct record {
	u64 parent;  /* a function's script, code's function, or the number of the file in which a script is embedded */
	s32 start;   /* a function's position in its script, or the number of lines before a script */
	u32 length;  /* of a script's source, or in bytes of code's table of positions */
	u8 type;
	u8 width;    /* of a character of the source */
	u8 deopt_exits; /* the index in PART_DEOPT at which those are described */
	u8 major;
	enum tier tier;
	u32 embedded_at; /* among the constants */
	u32 unused;
};

INLINE enum listing identify(struct v8_walk *p, u64 shared, enum stage then)
{
	p->shared = shared;
	p->after_function = then;
	p->stage = shared && shared == p->identified ? then : RECALL_FUNCTION;
	return LIST_MORE;
}

INLINE enum listing identified(struct v8_walk *p, u64 function)
{
	p->identified = p->shared;
	p->function = function;
	p->stage = p->after_function;
	return LIST_MORE;
}

/* Sets p->function_key. No two functions of an isolate have the same numbers of script and literal, wherever the collector puts them. */
INLINE bool read_function(struct walk *w, struct v8_walk *p)
{
	const struct build *b = &p->build;

	if (!read_object(p, p->shared, b->shared_literal + sizeof(u32)))
		return false;

	u64 script = FIELD(u64, p, b->shared_script);

	if (script != p->script)
		p->script_key = code_key(w, script + p->with_lines, field(script, b->script_id));
	p->script = script;
	p->name_or_scope = FIELD(u64, p, b->shared_name);
	p->function_key = mix(mix(mix(p->script_key, p->shared), p->name_or_scope), FIELD(u32, p, b->shared_literal));
	return true;
}

GLOBAL int recall_function(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);

	if (!read_function(w, p))
		return LIST_BROKEN;

	u64 function = recall_code(p->function_key);

	if (function)
		return identified(p, function);
	p->stage = SEND_SCRIPT;
	return type_by_map(FIELD(u64, p, 0)) == p->build.shared_type ? LIST_MORE : LIST_BROKEN;
}

/* Lines and classes are found in the source, since V8 seldom has a table of the first and never of the second. */
INLINE bool send_source(u32 slot, u64 code, u64 address, u64 bytes)
{
#pragma nounroll
	for (u64 i = 0; i < SOURCE_PARTS && i * PART_BYTES < bytes; i++)
		if (!send_user(slot, code, PART_SOURCE + i, address + i * PART_BYTES, bytes - i * PART_BYTES))
			return false;
	return true;
}

/* Sets p->script_code, which is 0 for a builtin. */
GLOBAL int send_script(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	const struct build *b = &p->build;
	u64 script = p->script;

	p->stage = SEND_FUNCTION;
	p->script_code = recall_code(p->script_key);
	if (p->script_code)
		return LIST_MORE;
	/* Up to Node.js 20, a debugger or coverage puts its own object between the two. */
	if (type_of(script) != b->script_type && type_of(script = field(script, DEBUG_INFO_SCRIPT)) != b->script_type)
		return LIST_MORE;

	u64 code = gather_name(slot, w, p, field(script, b->script_name), settings.seed);
	s32 lines_before = small_integer(field(script, SCRIPT_LINE_OFFSET));

	find_flat_text(slot, field(script, b->script_source));

	u64 bytes = (u64)p->text.length * p->text.width, embedded_at = p->text.address - w->step.bias - b->constants;
	u64 file = embedded_at < b->constants_size ? b->file : 0;

	code = mix(code, lines_before);
	if (file) {
		code = mix(mix(code, file), embedded_at);
		bytes = 0;
	}
	code = hash_user(slot, p->text.address, bytes, code);
	code = hash_user(slot, p->text.address + bytes / 2, bytes / 2, code);
	if (!code_was_sent(code) &&
	    !(send_gathered(w, p, code, PART_NAME) && send_source(slot, code, p->text.address, bytes) &&
	      SEND_VALUE(w, code, PART_HEADER, ((struct record){file, lines_before, p->text.length, RECORD_SCRIPT, p->text.width, .embedded_at = embedded_at}))))
		return identified(p, LABEL_UNKNOWN);
	remember_code(p->script_key, p->script_code = code);
	return LIST_MORE;
}

/* Returns the name in a ScopeInfo, or else the one that V8 has inferred from an assignment. Sets p->function_start. */
GLOBAL u64 find_name(u32 slot, u64 scope)
{
	V8_WALK(slot, 0);
	u32 flags = field(scope, p->build.scope_flags);
	u64 locals = small_integer(field(scope, SCOPE_LOCAL_COUNT)), name = 0;
	/* Each local has a name and a word of flags, but many names are kept in one table. */
	u64 at = p->build.scope_locals + 8 * (locals + (locals < SCOPE_MAX_INLINE_NAMES ? locals : 1));

	if (flags & SCOPE_SAVES_CLASS)
		at += 8;
	if (flags & SCOPE_HAS_NAME) {
		name = field(scope, at);
		at += 16;
	}
	if (flags & SCOPE_HAS_INFERRED_NAME) {
		if (!(name & HEAP_TAG) || !string_length(name))
			name = field(scope, at);
		at += 8;
	}
	p->function_start = small_integer(field(scope, p->build.scope_start ?: at));
	return name;
}

/* Returns the size of a table of positions, or 0 for anything else. */
INLINE u32 positions_bytes(struct v8_walk *p, u64 positions)
{
	return type_of(positions) == p->build.positions_type ? array_length(positions) : 0;
}

/* Maglev gives places in the bytecode. Baseline code takes the place of that in the function, and leads to it. */
GLOBAL u64 find_positions(u32 slot)
{
	V8_WALK(slot, 0);
	const struct build *b = &p->build;
	u64 data = field(p->shared, SHARED_DATA);

	if (!p->with_lines || !b->has_maglev)
		return 0;
	if (type_of(data) != b->bytecode_type && type_of(data = field(data, b->code_data)) != b->bytecode_type)
		return 0;
	return field(data, b->bytecode_positions);
}

GLOBAL int send_function(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	u64 name = p->name_or_scope;

	p->function_start = 0;
	if (type_of(name) == p->build.scope_type)
		name = find_name(slot, name);

	u64 positions = find_positions(slot), bytes = positions_bytes(p, positions), table = positions - HEAP_TAG + ARRAY_DATA;
	u64 code = hash_user(slot, table, bytes, mix(mix(settings.seed + p->build.major, p->script_code), p->function_start));

	code = gather_name(slot, w, p, name, code);

	/* V8 has builtins without names, as for promises. */
	if (!p->script_code && !p->text_bytes)
		code = LABEL_HIDDEN;
	else if (!code_was_sent(code) &&
		 !(send_gathered(w, p, code, PART_NAME) && send_user(slot, code, PART_POSITIONS, table, bytes) &&
		   SEND_VALUE(w, code, PART_HEADER, ((struct record){p->script_code, p->function_start, 0, RECORD_FUNCTION, .major = p->build.major}))))
		return identified(p, LABEL_UNKNOWN);
	remember_code(p->function_key, code);
	return identified(p, code);
}
