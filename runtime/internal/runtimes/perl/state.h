/* The state of Perl's step. */
#pragma once

#include "names.h"
#include "structures.h"

/* Addresses are offsets from the code's bias. */
struct build {
	u64 thread_key;  /* PL_thr_key, or 0 without threads */
	u64 interpreter; /* PL_curinterp, or 0 if its members are variables */
	/* PL_curcop and PL_curstackinfo: offsets in the interpreter, or else addresses. */
	u64 statement, stack;
	bool extras_in_body; /* of a hash, and not after its buckets */
};

enum code_kind { CODE_SUB, CODE_MAIN, CODE_EVAL, CODE_REQUIRE, CODE_NONE };
enum text_part { TEXT_NAME, TEXT_PACKAGE, TEXT_FILE, TEXT_KIND };

const struct build *perl_build SEC(".data.types");
const enum code_kind *perl_code_kind SEC(".data.types");
const enum text_part *perl_text_part SEC(".data.types");

#define CONTEXT_WINDOW 12
#define MAX_PATH 1024

struct text {
	u64 address, size;
};

struct perl_walk {
	struct build build;
	u64 thread;
	struct stack stack; /* its top_call is the context to take next */
	u64 place;          /* the statement that the next frame is at */
	bool innermost, group_ended;

	/* The frame that has been found, and what the last one led to, which this often shares. */
	enum code_kind kind;
	bool ends_group;
	u64 sub_at, statement_at, sub_key, key, code;
	struct sub sub;
	struct statement statement;
	struct text texts[TEXT_KIND];

	s64 window_first, window_count;
	union {
		struct context window[CONTEXT_WINDOW];
		char path[MAX_PATH];
	};
};
