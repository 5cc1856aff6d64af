/*
 * Naming a frame, for both steps.
 *
 * A Lua function has no name of its own. As in a traceback, it goes by the key under which the globals or a
 * loaded module hold it (exports.h), or else by the variable or field that its caller took it from (callers.h).
 * A frame is therefore held back until its caller has been read. There are two kinds of code:
 *
 *	function  its source and its lines
 *	call      a function with its name, if it has one. This is a frame's.
 *
 * Finding a name is slow, so it is remembered. But a file that is changed and loaded again may get all the
 * addresses and sizes that it had. So a name has witnesses, the words that led to it, and each event reads those again.
 */
#pragma once

#include "objects.h"

#define REMEMBERED_NAMES 8192
#define WITNESSES 3
#define MAX_NAME HASHED_BYTES

enum function_part { PART_HEADER, PART_SOURCE, PART_LINES, PART_LINE_MARKS };
enum call_part { PART_FUNCTION, PART_MODULE, PART_NAME };

/* The identity of a frame that stands for the calls on a trace that are not known. */
enum stand_in { INLINED_CALLS = 1 };

struct function_header {
	enum dialect dialect;
	u32 first_line, last_line;
};

const struct function_header *lua_function_header SEC(".data.types");
const enum function_part *lua_function_part SEC(".data.types");
const enum stand_in *lua_stand_in SEC(".data.types");
const enum call_part *lua_call_part SEC(".data.types");

/* A prototype, as any dialect has it. */
struct description {
	struct function_header header;
	u64 source;
	struct span lines, line_marks;
	u64 code, constants, upvalue_names, children;
	struct span locals;
};

/* A call of a Lua function. */
struct call {
	u64 closure, prototype;
	u64 base; /* 0 for an inlined call, which has no registers on the stack */
	u64 key;  /* of the prototype: see function_key */
	u32 place;
};

struct name {
	struct span module, text;
	u64 witnesses[WITNESSES]; /* addresses, or 0 */
};

/* Written without a lock: an entry torn by two writers fails its check. */
struct remembered_name {
	u64 key, check, code;
	u64 witnesses[WITNESSES];
};

enum action { WRITES, WRITES_NOTHING, CALLS, COPIES, GETS_UPVALUE, GETS_GLOBAL, GETS_FIELD, GETS_BY_REGISTER, LOADS_CONSTANT, JUMPS, CLOSES_OVER };

/* The operand is a register, an upvalue, a constant, a distance or a child function, as the action says. */
struct instruction {
	enum action action;
	s32 pc, target, table, operand;
};

/* A step's state starts with this. */
struct naming {
	struct objects objects;
	u64 root; /* for globals_of */
	u64 source, source_hash;

	struct call held, caller;
	bool holding;
	u32 between; /* how many functions that are not in Lua lie between the two */

	struct description function;
	struct name name;

	/* The search for an export. */
	u64 globals, module, node_at;
	u64 wanted; /* the key of the table that leads on to the modules, or 0 among those */
	struct span outer, inner;
	u64 node[NODE_WORDS];

	/* The search for the instruction that has written a register. */
	struct instruction instruction, writer;
	s32 sought, used_at;
};

#define NAMING(slot, otherwise) \
	WALK(slot, otherwise);  \
	struct naming *n = TEMPORARY(struct naming, w)

/* A step defines these, and what callers.h asks for. This one fills in n->function. */
GLOBAL int describe_function(u32 slot, u64 prototype);
INLINE struct remembered_name *remembered_name(u32 index);

#include "callers.h"
#include "exports.h"

INLINE void start_naming(struct naming *n, enum dialect dialect, struct table_layout tables)
{
	n->objects.dialect = dialect;
	n->objects.tables = tables;
	n->holding = n->source = n->source_hash = 0;
}

/* A loaded string is its own source's name. */
GLOBAL u64 hash_source(u32 slot, u64 source)
{
	NAMING(slot, 0);
	struct span text = text_of(&n->objects, n->source = source);

	return n->source_hash = has_whole_hash(&n->objects, text) ? n->objects.string.hash : hash_user(slot, text.address, text.count, 0);
}

/* The words are those of the prototype that do not change. */
INLINE u64 function_key(u32 slot, struct walk *w, u64 prototype, u64 source, const u64 *words, int count)
{
	struct naming *n = TEMPORARY(struct naming, w);
	u64 hash = source == n->source ? n->source_hash : hash_source(slot, source);

	/* The products do not wait for each other, as rounds of mix would. */
#pragma unroll
	for (int i = 0; i < count; i++)
		hash += (words[i] ^ words[i] >> 32) * (mix(1, i) | 1);
	return code_key(w, prototype, hash);
}

/* Returns the identity of n->function, or 0 if user space cannot be told of it. */
GLOBAL u64 identify_function(u32 slot)
{
	NAMING(slot, 0);
	struct description *f = &n->function;
	struct span source = text_of(&n->objects, f->source);
	u64 code = mix(mix(settings.seed + f->header.dialect, f->header.first_line), f->header.last_line);

	code = hash_user(slot, source.address, source.count, code);
	code = hash_user(slot, f->lines.address, f->lines.count, code);
	code = hash_user(slot, f->line_marks.address, f->line_marks.count, code);
	if (!code_was_sent(code) &&
	    !(send_user(slot, code, PART_SOURCE, source.address, source.count) && send_user(slot, code, PART_LINES, f->lines.address, f->lines.count) &&
	      send_user(slot, code, PART_LINE_MARKS, f->line_marks.address, f->line_marks.count) && SEND_VALUE(w, code, PART_HEADER, f->header)))
		return 0;
	remember_code(0, code);
	return code;
}

/* Returns the identity of a function that goes by n->name, or 0 if user space cannot be told of it. */
GLOBAL u64 identify_call(u32 slot, u64 function)
{
	NAMING(slot, 0);
	struct span *module = &n->name.module, *text = &n->name.text;

	if (module->count > MAX_NAME || text->count > MAX_NAME)
		module->count = text->count = 0;

	u64 code = hash_user(slot, text->address, text->count, hash_user(slot, module->address, module->count, function));

	if (!code_was_sent(code) && !(send_user(slot, code, PART_MODULE, module->address, module->count) &&
				      send_user(slot, code, PART_NAME, text->address, text->count) && SEND_VALUE(w, code, PART_FUNCTION, function)))
		return 0;
	remember_code(0, code);
	return code;
}

INLINE u64 check_of(u32 slot, struct blocks *b, struct remembered_name *entry, u64 key, u64 code)
{
	u64 check = key ^ code;

#pragma unroll
	for (int i = 0; i < WITNESSES; i++) {
		u64 witness = READ_ONCE(entry->witnesses[i]);

		if (!witness)
			break;
		check = mix(check, fetch_word(slot, b, witness));
	}
	return check;
}

INLINE u64 recall_name(u32 slot, struct blocks *b, u64 key)
{
	struct remembered_name *entry = remembered_name(key % REMEMBERED_NAMES);

	if (!entry || entry->key != key)
		return 0;

	u64 code = READ_ONCE(entry->code);

	return check_of(slot, b, entry, key, code) == entry->check ? code : 0;
}

GLOBAL int remember_name(u32 slot, u64 key, u64 code)
{
	NAMING(slot, 0);
	BLOCKS_OF(slot, 0);
	struct remembered_name *entry = remembered_name(key % REMEMBERED_NAMES), made = {key, 0, code};

	__builtin_memcpy(made.witnesses, n->name.witnesses, sizeof(made.witnesses));
	made.check = check_of(slot, b, &made, key, code);
	if (entry)
		*entry = made;
	return 0;
}

/* An export is one closure's, whoever calls it. */
INLINE u64 export_key(struct naming *n)
{
	return mix(n->held.key, n->held.closure);
}

/* What the caller calls it holds for all closures of a function. */
INLINE u64 site_key(struct naming *n, bool has_caller)
{
	return has_caller ? mix(mix(n->held.key, 2ULL * n->caller.place + n->between), n->caller.key) : n->held.key;
}

/* A name that could not be proved for an inlined call may yet be when the interpreter makes it. */
INLINE u64 nameless_key(struct naming *n, bool has_caller)
{
	return site_key(n, has_caller) + !n->held.base;
}

INLINE u64 identify_held(u32 slot, struct naming *n, bool has_caller)
{
	u64 function = describe_function(slot, n->held.prototype) ? identify_function(slot) : 0;

	if (!function)
		return 0;

	u64 key = export_key(n);

	if (!find_export(slot)) {
		bool named = has_caller && describe_function(slot, n->caller.prototype) && find_name_in_caller(slot, n);

		if (!named)
			n->name = (struct name){};
		key = named ? site_key(n, has_caller) : nameless_key(n, has_caller);
	}

	u64 code = identify_call(slot, function);

	remember_name(slot, key, code);
	return code;
}

/*
 * Returns the identity of the frame that is held, or 0 if user space cannot be told of it. With has_caller,
 * n->caller is the next function in Lua. Its calls nest two deep.
 */
INLINE u64 release_held(u32 slot, struct blocks *b, struct naming *n, bool has_caller)
{
	has_caller &= n->between <= 1;
	n->holding = false;

	u64 code = recall_name(slot, b, export_key(n)) ?: recall_name(slot, b, site_key(n, has_caller));

	if (!code && !n->held.base)
		code = recall_name(slot, b, nameless_key(n, has_caller));
	return code ?: identify_held(slot, n, has_caller);
}

/* Holds the call that has been read into n->caller. */
INLINE void hold_caller(struct naming *n)
{
	n->held = n->caller;
	n->holding = true;
	n->between = 0;
}
