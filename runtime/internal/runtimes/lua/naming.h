/*
 * What both steps send to name a frame. names.go makes the name of it.
 *
 * A Lua function has no name of its own. As in a traceback, it goes by the key under which the globals or a
 * loaded module hold it, or else by the variable or field that its caller took it from. So there are three
 * kinds of code:
 *
 *	function  its source, bytecode and lines, and the names of its constants, upvalues and locals
 *	export    a module and a key
 *	call      a function, with its export or else with its caller and the place in that. This is a frame's.
 *
 * A frame is therefore held back until its caller has been read.
 */
#pragma once

#include "objects.h"

enum function_part { PART_HEADER, PART_SOURCE, PART_CODE, PART_LINES, PART_LINE_MARKS, PART_CONSTANTS, PART_UPVALUES, PART_LOCALS, PARTS };
enum export_part { PART_MODULE, PART_KEY };

struct function_header {
	enum dialect dialect;
	u32 first_line, last_line;
};

/* A part with a stride is an array whose elements start with a string. Each is sent as one of these. */
struct name {
	u64 detail; /* the element's second word */
	u8 size;    /* 0 if it is too long, or no string */
	u8 text[55];
};

#define NAMES_PER_PIECE (MIN_PAGE_SIZE / sizeof(struct name))

struct call {
	u64 function, export, caller;
	u32 place;
	u32 between; /* how many functions that are not in Lua */
};

const struct function_header *lua_function_header SEC(".data.types");
const struct name *lua_name SEC(".data.types");
const struct call *lua_call SEC(".data.types");
const enum function_part *lua_function_part SEC(".data.types");
const enum export_part *lua_export_part SEC(".data.types");

/* A step's state starts with this. */
struct naming {
	struct objects objects;
	struct function_header header;
	struct span parts[PARTS];
	u64 hash, element[2];
	u64 source, source_hash;

	/* The search for an export. */
	u64 root, globals, closure, module, key;
	u64 wanted; /* the key of the table that leads on to the modules, or 0 among those */
	struct span outer, inner;
	u64 node[NODE_WORDS];

	/* The frame that is held back. */
	bool holding;
	u32 place;
	struct call call;
};

#include "exports.h"
#include "functions.h"

INLINE void start_naming(struct naming *n, enum dialect dialect, struct table_layout tables)
{
	n->objects.dialect = dialect;
	n->objects.tables = tables;
	n->holding = n->source = n->source_hash = 0;
}

INLINE void hold_frame(u32 slot, struct naming *n, u64 closure, u64 function, u32 place)
{
	n->holding = true;
	n->place = place;
	n->call = (struct call){function};
	n->call.export = identify_export(slot, closure);
}

/* Returns the identity of the frame that is held, or 0 if user space cannot be told of it. The caller may be 0. */
GLOBAL u64 identify_call(u32 slot, u64 caller, u32 place)
{
	WALK(slot, 0);
	struct call *call = &TEMPORARY(struct naming, w)->call;

	if (caller && !call->export && call->between <= 1)
		call->caller = caller, call->place = place;
	else
		call->between = 0;

	u64 code = mix(mix(mix(call->function, call->export), call->caller), 2ULL * call->place + call->between);

	if (code_was_sent(code))
		return code;
	if (!SEND_VALUE(w, code, 0, *call))
		return 0;
	remember_code(0, code);
	return code;
}
