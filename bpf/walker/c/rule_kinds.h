/* Generated from usym/cfi by: go test ./usym/cfi -run Header -update */
#pragma once

#define RULE_KIND(rule) ((rule) & 15)
#define RULE_SAVED_BP(rule) (((rule) >> 4 & 255) * 8)
#define RULE_N(rule) ((rule) >> 12)

/* For the kinds that belong to a runtime, whose N is shorter. */
#define RULE_RUNTIME_NUMBER(rule) ((rule) >> 28 & 15)
#define RULE_RUNTIME_N(rule) ((rule) >> 12 & 65535)

/* N and the saved frame pointer are given in bytes. */
#define MAKE_RULE(kind, n, saved_bp, runtime) ((kind) | (saved_bp) / 8 % 256 << 4 | (n) / 8 % 65536 << 12 | (runtime) << 28)

enum rule_kind {
	RULE_ASK = 0,
	RULE_SP = 1,
	RULE_BP = 2,
	RULE_OUTERMOST = 3,
	RULE_PLT = 4,
	RULE_SIGNAL = 5,
	RULE_REALIGNED = 6,
	RULE_FRAME_POINTER = 7,
	RULE_SWITCH = 8,
	RULE_RUNTIME = 9,
	RULE_POPPED = 10,
	RULE_CLONED = 11,
	RULE_OWNED = 12,
	RULE_INTERPRETER_SP = 13,
	RULE_INTERPRETER_BP = 14,
};
