/* Perl's structures, as far as they are read. testdata/layout.c checks them against a release's headers. */
#pragma once

#define STACK_MAIN 1
#define STACK_MAGIC 2
#define STACK_DESTROY 6
#define STACK_WARNING 7

/* PERL_SI */
struct stack {
	u64 values, contexts, previous, next;
	s32 top, capacity, top_call, type;
};

#define CONTEXT_TYPE(flags) ((flags) & 15)
#define CONTEXT_SORT 0
#define CONTEXT_BLOCK 2
#define CONTEXT_SUB 9
#define CONTEXT_FORMAT 10
#define CONTEXT_EVAL 11
#define CONTEXT_DEFER 13
#define SUB_IS_REPEATED 0x10
#define SUB_HAS_ARGUMENTS 0x20
#define SUB_IN_PATTERN 0x40
#define SUB_IS_FAKE 0x80 /* for a regular expression's code, which is the enclosing sub's */
#define EVAL_IS_BLOCK 0x40

/* PERL_CONTEXT, of a sub, a format or an eval */
struct context {
	u8 flags;
	u64 saved, caller_statement, more_saved[3];
	u64 return_op;
	s32 previous_call;
	u64 required, sub; /* the first only in an eval, and the second only elsewhere */
	s32 previous_depth;
	u64 rest[2];
};

/* COP */
struct statement {
	u64 next, sibling, handler, target;
	u32 type, line;
	u64 package, file; /* a C string with threads, and else a glob */
	u32 hints, sequence;
};

#define VALUE_TYPE(flags) ((flags) & 255)
#define VALUE_GLOB 9
#define VALUE_HASH 12
#define VALUE_SUB 13
#define VALUE_FORMAT 14
#define HASH_HAS_EXTRAS 0x2000000

/* SV */
struct value {
	u64 body;
	u32 references, flags;
	u64 array;
};

#define SUB_IS_CLOSURE 0x40
#define SUB_IS_ANONYMOUS 0x80
#define SUB_OWNS_GLOB 0x400
#define SUB_HAS_NAME 0x8000 /* in place of a glob */
#define SUB_IS_LEXICAL 0x10000

/* XPVCV */
struct sub {
	u64 head[4], package, start, root, glob, file, pads, outside;
	u32 sequence, flags;
	s32 depth;
};

#define GLOB_NAME 32
#define GLOB_PACKAGE 40
#define HASH_LAST_BUCKET 24
#define HASH_SIZE 32
#define EXTRAS_NAME_COUNT 28
#define KEY_SIZE 4
#define KEY_TEXT 8
