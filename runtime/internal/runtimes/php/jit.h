/*
 * The JIT's code is jumped to from execute_ex, and runs in that function's native frame. So it has that frame's
 * rule, and runs its group. Other generated code does not, such as PCRE's, so the rule is only for the JIT's buffer.
 */
#pragma once

#include "state.h"

#define KNOWN_BUFFERS 1024
#define MAX_EXTENSIONS 8

/* Written without a lock: an entry torn by two writers fails its check. */
struct known_buffer {
	u64 check;
	struct range buffer;
};

ARRAY(sonde_php_buffers, struct known_buffer, KNOWN_BUFFERS);

/* Returns the bias of opcache's file, or 0. What dlopen returns starts with a file's. */
GLOBAL u64 find_opcache(u32 slot)
{
	WALK(slot, 0);
	const struct jit *jit = &TEMPORARY(struct php_walk, w)->build.jit;
	u64 element = w->step.bias + jit->extensions;

	if (!jit->extensions)
		return w->step.bias;
#pragma nounroll
	for (int i = 0; i < MAX_EXTENSIONS && (element = user_word(element)); i++) {
		u64 bias = user_word(user_word(element + EXTENSION_HANDLE));

		if (user_word(bias + jit->sample_at) == jit->sample)
			return bias;
	}
	return 0;
}

/* The buffer is made before any PHP code runs, and stays. */
GLOBAL int list_jit_rule(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	const struct jit *jit = &TEMPORARY(struct php_walk, w)->build.jit;
	u64 key = code_key(w, w->step.bias, 0);
	struct known_buffer *known = element(&sonde_php_buffers, key % KNOWN_BUFFERS);

	if (!known || !jit->frame_bytes)
		return LIST_MORE;

	struct range buffer = {READ_ONCE(known->buffer.from), READ_ONCE(known->buffer.to)};

	if (READ_ONCE(known->check) != mix(key + buffer.from, buffer.to)) {
		u64 bias = find_opcache(slot);

		buffer.from = bias ? user_word(bias + jit->start) : 0;
		buffer.to = bias ? user_word(bias + jit->end) : 0;
		*known = (struct known_buffer){mix(key + buffer.from, buffer.to), buffer};
	}
	return buffer.from ? list_code_rule(w, buffer, jit->frame_bytes, jit->saved_fp, true) : LIST_MORE;
}
