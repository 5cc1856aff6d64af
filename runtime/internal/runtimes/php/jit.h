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

/* As opcacheKey in jit.go. The distance from its name to a function tells opcache from other files and builds. */
INLINE u64 opcache_key(u64 name, u64 startup)
{
	return (name - startup) * MIN_PAGE_SIZE + name % MIN_PAGE_SIZE;
}

INLINE void read_bounds(struct php_walk *p, const struct opcache *opcache, u64 bias)
{
	p->buffer.all = (struct range){user_word(bias + opcache->start), user_word(bias + opcache->end)};
}

/* Reads the buffer's bounds if an element of zend_extensions is an opcache that user space has described. */
GLOBAL int try_extension(u32 slot, u64 extension)
{
	WALK(slot, false);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	struct opcache opcache = p->build.jit.opcache;
	u64 name = user_word(extension + EXTENSION_NAME), key = opcache_key(name, user_word(extension + EXTENSION_STARTUP));

	if (key != opcache_key(opcache.name, opcache.startup)) {
		const struct opcache *other = module_build(key);

		if (!other)
			return false;
		opcache = *other;
	}
	read_bounds(p, &opcache, name - opcache.name);
	return true;
}

/* Returns false if the answer may change, as one of the process's extensions may yet be described. */
INLINE bool find_buffer(u32 slot, struct walk *w, struct php_walk *p)
{
	u64 list = variable_address(w, p->build.jit.extensions), extension = list;

	p->buffer = (struct jit_buffer){};
	if (!p->build.jit.extensions) {
		read_bounds(p, &p->build.jit.opcache, w->step.bias);
		return true;
	}
#pragma nounroll
	for (int i = 0; i < MAX_EXTENSIONS && (extension = user_word(extension)); i++)
		if (try_extension(slot, extension))
			return true;
	return !user_word(list);
}

INLINE u64 check_of(u64 key, const struct jit_buffer *b)
{
	return mix(mix(mix(key + b->all.from, b->all.to), b->exit.from + (b->exit.to << 32)), b->called.from + (b->called.to << 32) + b->exit_bytes);
}

/* Returns whether it has learnt anything. A forked worker has none of the buffer's pages until it has used them. */
INLINE bool find_stubs(u32 slot, struct jit_buffer *buffer, const struct jit *jit)
{
	bool scans = !buffer->called.from && user_word(buffer->all.from);

	if (scans)
		scan_stubs(slot, buffer, jit);
	/* Two words follow the buffer: where its free part starts, and where that did after the stubs. */
	if (buffer->called.from && !buffer->called.to)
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

	if (changed && !find_buffer(slot, w, p))
		return LIST_MORE;
	if (buffer->all.from && !buffer->called.to)
		changed |= find_stubs(slot, buffer, jit);
	if (changed) {
		known->buffer = *buffer;
		known->check = check_of(key, buffer);
	}
	if (!buffer->all.from)
		return LIST_MORE;
	list_code_rule(w, buffer->exit, loop_rule(w, jit, buffer->exit_bytes));
	if (buffer->called.to > buffer->called.from)
		list_code_rule(w, buffer->called, called_stub_rule(&w->registers, buffer->called));
	return list_code_rule(w, buffer->all, loop_rule(w, jit, 0));
}
