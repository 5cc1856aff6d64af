/*
 * The JIT's code is jumped to from execute_ex, and runs in that function's native frame. So it has that frame's
 * rule, and runs its group. Other generated code does not, such as PCRE's, so the rule is only for the JIT's buffer.
 */
#pragma once

#include "state.h"

#include ARCH_HEADER(code.h)

#define KNOWN_BUFFERS 1024
#define MAX_EXTENSIONS 8

/* Written without a lock: an entry torn by two writers fails its check. */
struct known_buffer {
	u64 check;
	struct jit_buffer buffer;
};

ARRAY(sonde_php_buffers, struct known_buffer, KNOWN_BUFFERS);

/* Returns the bias of opcache's file, or 0. The distance from its name to a function tells that from other files and builds. */
GLOBAL u64 find_opcache(u32 slot)
{
	WALK(slot, 0);
	const struct jit *jit = &TEMPORARY(struct php_walk, w)->build.jit;
	u64 element = w->step.bias + jit->extensions;

	if (!jit->extensions)
		return w->step.bias;
#pragma nounroll
	for (int i = 0; i < MAX_EXTENSIONS && (element = user_word(element)); i++) {
		u64 bias = user_word(element + EXTENSION_NAME) - jit->name;

		if (user_word(element + EXTENSION_STARTUP) == bias + jit->startup)
			return bias;
	}
	return 0;
}

INLINE u64 check_of(u64 key, const struct jit_buffer *b)
{
	return mix(mix(mix(key + b->all.from, b->all.to), b->exit.from + (b->exit.to << 32)), b->called.from + (b->called.to << 32) + b->exit_bytes);
}

/* Returns whether it has learnt anything. A forked worker has none of the buffer's pages until it has used them. */
INLINE bool find_stubs(struct jit_buffer *buffer)
{
	bool scans = !buffer->called.from && user_word(buffer->all.from);

	if (scans)
		scan_stubs(buffer);
	/* Two words follow the buffer: where its free part starts, and where that did after the stubs. */
	if (buffer->called.from)
		buffer->called.to = user_word(buffer->all.to + sizeof(u64));
	return scans || buffer->called.to;
}

/* The buffer and its stubs are made before any PHP code runs, and stay. */
GLOBAL int list_jit_rules(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	const struct jit *jit = &p->build.jit;
	struct jit_buffer *buffer = &p->buffer;
	u64 key = code_key(w, w->step.bias, 0);
	struct known_buffer *known = element(&sonde_php_buffers, key % KNOWN_BUFFERS);

	if (!known || !jit->frame_bytes)
		return LIST_MORE;
	*buffer = known->buffer;

	bool changed = known->check != check_of(key, buffer);

	if (changed) {
		u64 bias = find_opcache(slot);

		*buffer = (struct jit_buffer){};
		if (bias)
			buffer->all = (struct range){user_word(bias + jit->start), user_word(bias + jit->end)};
	}
	if (buffer->all.from && !buffer->called.to)
		changed |= find_stubs(buffer);
	if (changed) {
		known->buffer = *buffer;
		known->check = check_of(key, buffer);
	}
	if (!buffer->all.from)
		return LIST_MORE;
	list_code_rule(w, buffer->exit, jit->frame_bytes + buffer->exit_bytes, jit->saved_fp, true);
	if (buffer->called.to > buffer->called.from)
		list_code_rule(w, buffer->called, CALLED_STUB_FRAME, 0, false);
	return list_code_rule(w, buffer->all, jit->frame_bytes, jit->saved_fp, true);
}
