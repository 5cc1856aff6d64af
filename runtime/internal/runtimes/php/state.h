/* PHP's structures, and the state of the step. testdata/layout.c checks the offsets against a release's headers. */
#pragma once

#include "names.h"

#define STRING_TEXT 24
#define TYPE_MASK 15
#define TYPE_STRING 6
#define TYPE_OBJECT 8
#define CLASS_NAME 8
#define INSTRUCTION_SIZE 32
#define INSTRUCTION_LINE 24
#define GENERATOR_CALL 56
#define GENERATOR_PARENT 152
#define EXTENSION_NAME 16 /* these two in an element of a zend_llist */
#define EXTENSION_STARTUP 56
#define SERVER_REQUEST_TIME (296 + STAT_BYTES)
#define CALL_CODE 0x10000
#define CALL_TOP 0x20000
#define CALL_GENERATOR 0x1000000
#define IS_TRAMPOLINE 0x40000 /* these two of a function */
#define IS_CLOSURE 0x400000
#define OBJECT_IS_DESTROYED 0x100

enum function_type { FUNCTION_INTERNAL = 1, FUNCTION_USER = 2, FUNCTION_EVAL = 4 };

/* The start of a zend_execute_data. */
struct call {
	u64 instruction, next, result, function, object;
	u32 flags, arguments;
	u64 caller;
};

/* The start of a zend_function. */
struct function {
	u8 type;
	u32 flags;
	u64 name, class;
};

/* The start of a zend_string. */
struct string {
	u32 references, type;
	u64 hash, size;
};

/* The start of sapi_globals. */
struct server {
	u64 context;
	u8 between[SERVER_REQUEST_TIME - sizeof(u64)];
	u64 request_time;
};

/* Where opcache keeps the bounds of the JIT's buffer. Addresses are offsets from the bias of opcache's file. */
struct opcache {
	u64 start, end;
	u64 name, startup; /* what its element of zend_extensions points to */
};

struct jit {
	struct opcache opcache; /* PHP's own, or that in its default folder */
	u64 extensions;         /* zend_extensions, or 0 if opcache is in PHP's own file */
	u64 last_stub_bytes;
	u32 frame_bytes, saved_fp;
};

/* Addresses are offsets from the code's bias. Layout in layout.go describes the small members. */
struct build {
	u64 executor, server; /* executor_globals and sapi_globals, for variable_address */
	u64 current_call;     /* within the first */
	u64 switch_start, switch_end; /* zend_fiber_switch_context, after its first instruction */
	struct jit jit;
	u8 instruction_count, instructions, file, first_line, handler;
};

enum text_part { TEXT_NAME, TEXT_CLASS, TEXT_FILE, TEXT_PARTS };

const struct build *php_build SEC(".data.types");
const enum text_part *php_text_part SEC(".data.types");

/* The JIT's buffer in one process, and the stubs at its start whose frames are not those of execute_ex. */
struct jit_buffer {
	struct range all;
	struct range exit; /* leaves a trace, and saves the registers below that frame */
	u64 exit_bytes;
	struct range called;
};

#define CALL_WINDOW 2048
#define MAX_DELEGATORS 64

/* A string of the process, or none. */
struct text {
	u64 address, size;
	u64 hash; /* PHP's, or 0 if it has needed none */
};

struct php_walk {
	struct build build;
	u64 next;       /* the call to take next */
	u64 delegators; /* how many of waiting[] come before it */
	u64 request;    /* its key, or 0 */
	u32 group_flags;
	bool ends_group, innermost;
	bool nameless; /* the function or a name is on a page that the process lacks, as one of opcache's may be after a fork */
	struct call call;
	struct jit_buffer buffer;

	/* What the last call led to, which the next often shares. */
	u64 function_at, class_at, key, code, instruction, line;
	struct text texts[TEXT_PARTS + 1];
	union {
		struct function function;
		u8 function_bytes[256 + sizeof(u64)];
	};

	u64 window_at, window_size;
	union {
		u8 window[CALL_WINDOW + sizeof(struct call)];
		struct server server;
	};
	u64 waiting[MAX_DELEGATORS];
};

/* A group is closed only at the next call, since the generators that wait join it first. */
INLINE enum listing close_group(struct walk *w, struct php_walk *p)
{
	if (!p->ends_group)
		return LIST_MORE;

	enum listing listing = end_group_with(w, p->group_flags);

	p->ends_group = listing != LIST_MORE;
	p->group_flags = 0;
	return listing;
}

#define FUNCTION_FIELD(type, p, member) (VALUE_AT(type, (p)->function_bytes[(p)->build.member]))
