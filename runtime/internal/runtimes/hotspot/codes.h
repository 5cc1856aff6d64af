/*
 * The identities of frames, and what is sent to name them. A code is one of three things:
 *
 *	a method    Its class, name, source file and table of lines. A frame's place is the index of a bytecode.
 *	an inlining A method, and the frame that is inlined into it at the place. That one may be an inlining too.
 *	a stub      The name of its blob.
 */
#pragma once

#include "blobs.h"

#define MAX_STUB_NAME 64

enum code_part { PART_CLASS, PART_METHOD, PART_SOURCE, PART_LINES, PART_CODING, PART_INLINING, PART_STUB };

struct inlining {
	u64 method, inner_code, inner_place;
};

const enum code_part *java_code_part SEC(".data.types");
const struct inlining *java_inlining SEC(".data.types");

/* Returns the text of a Symbol, which is empty if any of it cannot be read. */
INLINE struct range symbol_text(const struct build *b, u64 symbol)
{
	u64 from = symbol + b->symbol_body, to = from + USER(u16, symbol + b->symbol_length);

	return (struct range){from, USER(u8, to - 1) ? to : from};
}

INLINE u64 pool_entry(struct java_walk *j, u16 index)
{
	return index ? user_word(j->pool + j->build.pool_size + index * sizeof(u64)) : 0;
}

/* For the method in j->const_method. Returns 0 if user space cannot be told of it. */
INLINE u64 describe_method(u32 slot, struct walk *w, struct java_walk *j, u64 const_method, u64 name)
{
	const struct build *b = &j->build;
	u16 source = USER(u16, b->pool_source ? j->pool + b->pool_source : j->holder + b->class_source);
	u64 code = settings.seed + b->excluded_bytes;

	j->parts[PART_CLASS] = symbol_text(b, j->class_symbol);
	j->parts[PART_METHOD] = symbol_text(b, name);
	j->parts[PART_SOURCE] = symbol_text(b, pool_entry(j, source));
	/* The table ends itself, somewhere in the rest of the ConstMethod. */
	j->parts[PART_LINES] = (struct range){j->bytecodes.to, j->bytecodes.to};
	if (FIELD(u16, j->const_method, b->const_flags) & b->has_lines)
		j->parts[PART_LINES].to = const_method + FIELD(u32, j->const_method, b->const_words) * sizeof(u64);
	if (j->parts[PART_CLASS].from == j->parts[PART_CLASS].to || j->parts[PART_METHOD].from == j->parts[PART_METHOD].to)
		return 0;
#pragma unroll
	for (int part = 0; part < PART_CODING; part++)
		code = hash_user(slot, j->parts[part].from, j->parts[part].to - j->parts[part].from, code);
	if (code_was_sent(code))
		return code;
#pragma unroll
	for (int part = 0; part < PART_CODING; part++)
		if (!send_user(slot, code, part, j->parts[part].from, j->parts[part].to - j->parts[part].from))
			return 0;
	return SEND_VALUE(w, code, PART_CODING, (u8)b->excluded_bytes) ? code : 0;
}

/* A class may be unloaded, and all of its addresses reused. But each Symbol starts with a random hash. */
INLINE bool enter_class(struct java_walk *j, u64 pool)
{
	const struct build *b = &j->build;

	if (pool == j->pool)
		return pool;
	j->holder = user_word(pool + b->pool_holder);
	j->class_symbol = user_word(j->holder + b->class_name);
	j->class_key = mix(j->class_symbol, user_word(j->class_symbol) & ~(0xffffULL << 8 * (b->symbol_references % 8)));
	j->pool = j->class_symbol ? pool : 0;
	return j->class_symbol;
}

/* Sets j->method_code, which may be 0, and j->bytecodes. Returns false for what is no Method. */
GLOBAL int identify_method(u32 slot, u64 method)
{
	JAVA_WALK(slot, false);

	if (method == j->method)
		return method != 0;
	j->method = 0;

	u64 const_method = user_word(method + b->method_const);

	if (!READ_INTO(j->const_method, const_method, b->const_size) || !enter_class(j, FIELD(u64, j->const_method, b->const_pool)))
		return false;
	j->bytecodes.from = const_method + b->const_size;
	j->bytecodes.to = j->bytecodes.from + FIELD(u16, j->const_method, b->const_code_size);

	u64 name = pool_entry(j, FIELD(u16, j->const_method, b->const_name));
	u64 key = code_key(w, j->bytecodes.to, mix(mix(j->class_key, name), const_method));

	j->method_code = recall_code(key);
	if (!j->method_code) {
		j->method_code = describe_method(slot, w, j, const_method, name);
		if (j->method_code)
			remember_code(key, j->method_code);
	}
	j->method = method;
	return true;
}

/* Makes the site's frame one that is inlined into the last method, at j->bci. The innermost scope just becomes the frame. */
GLOBAL int add_scope(u32 slot, u32 depth)
{
	JAVA_WALK(slot, 0);
	struct inlining inlining = {j->method_code, j->site.code, j->site.place};
	u64 code = mix(mix(mix(inlining.method, 0), inlining.inner_code), inlining.inner_place);

	j->site.place = j->bci;
	j->site.code = depth ? code : j->method_code;
	j->site_is_named &= j->method_code != 0;
	if (!depth || code_was_sent(code))
		return 0;
	if (SEND_VALUE(w, code, PART_INLINING, inlining))
		remember_code(0, code);
	else
		j->site_is_named = false;
	return 0;
}

/* Returns the identity of the blob in j->object, or 0. */
GLOBAL u64 identify_stub(u32 slot)
{
	JAVA_WALK(slot, 0);
	u64 name = FIELD(u64, j->object, b->blob_name), size = MAX_STUB_NAME;

	if (!READ_INTO(j->bytes, name, size))
		size = at_most(rest_of_page(name), size);
	if (!USER(u8, name))
		return 0;

	u64 code = hash_user(slot, name, size, ~settings.seed);

	if (!code_was_sent(code) && !send_user(slot, code, PART_STUB, name, size))
		return 0;
	remember_code(0, code);
	return code;
}
