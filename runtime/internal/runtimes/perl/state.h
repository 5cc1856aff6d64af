/* The state of Perl's step. */
#pragma once

#include "names.h"
#include "structures.h"

#include ARCH_HEADER(thread.h)

/* Addresses are for variable_address. */
struct build {
	u64 thread_key;  /* PL_thr_key, or 0 without threads */
	u64 interpreter; /* PL_curinterp, or 0 if its members are variables */
	/* PL_curcop and PL_curstackinfo: offsets in the interpreter, or else addresses. */
	u64 statement, stack;
	bool extras_in_body; /* of a hash, and not after its buckets */
	bool hides_docatch;  /* so its loops are not told from others */
};

enum code_kind { CODE_SUB, CODE_MAIN, CODE_EVAL, CODE_REQUIRE, CODE_NONE };
enum text_part { TEXT_NAME, TEXT_PACKAGE, TEXT_FILE, TEXT_KIND };

const struct build *perl_build SEC(".data.types");
const enum code_kind *perl_code_kind SEC(".data.types");
const enum text_part *perl_text_part SEC(".data.types");

#define CONTEXT_WINDOW 24
#define BLOCKS_WITH_LOOPS (1 << CONTEXT_SORT | 1 << CONTEXT_DEFER)
#define MAX_PATH 1024

struct text {
	u64 address, size;
};

struct perl_walk {
	struct build build;
	u64 thread, key_of_thread;
	struct stack stack; /* its top_call is the next context that is a call */
	s64 next;           /* the context to take next */
	u64 place;          /* the statement that the next frame is at */
	bool innermost;

	/* The frame that has been found. */
	enum code_kind kind;
	bool ends_group;
	u32 group_flags;
	u64 body, sub_key, call_key, key, code;
	struct sub sub;
	struct statement statement;
	struct text texts[TEXT_KIND];

	s64 window_first, window_count;
	union {
		struct context window[CONTEXT_WINDOW];
		char path[MAX_PATH];
		struct thread own_thread;
	};
};

INLINE u64 sub_key(const struct sub *sub)
{
	return mix(mix(mix(sub->root, sub->glob), sub->package), sub->sequence);
}

/* Such a sub's glob may have been made to rename it, and goes with it. */
INLINE bool may_be_renamed(const struct sub *sub)
{
	return (sub->flags & (SUB_OWNS_GLOB | SUB_HAS_NAME | SUB_IS_ANONYMOUS)) == SUB_OWNS_GLOB;
}
