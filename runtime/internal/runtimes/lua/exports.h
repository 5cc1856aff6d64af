/*
 * Looking for a closure among the globals, and then in each table of package.loaded. naming.h includes this.
 *
 * The outer cursor goes through the globals to "package", through that to "loaded", and then through the
 * modules. The inner one goes through the globals, and then through each module.
 */
#pragma once

#define NODES_PER_READ 64
#define OUTER_NODES 8
#define EXPORT_ROUNDS 512
#define MAX_MODULE_NODES 4096

/* With their terminators, as words. */
#define WORD_PACKAGE 0x006567616b636170ULL
#define WORD_LOADED 0x0000646564616f6cULL

/* Returns whether it has found the key. */
GLOBAL int search_inner(u32 slot)
{
	NAMING(slot, false);
	u64 count = n->inner.count < NODES_PER_READ ? n->inner.count : NODES_PER_READ;
	u64 stride = n->inner.stride, size = count * stride;

	w->window_size = 0;
	OPAQUE(size);
	if (size > MIN_PAGE_SIZE || bpf_probe_read_user(w->window, size, (void *)n->inner.address))
		return n->inner.count = 0;
	n->inner.address += size;
	n->inner.count -= count;
#pragma nounroll
	for (u64 i = 0; i < NODES_PER_READ; i++) {
		u64 at = i * READ_ONCE(n->inner.stride);

		OPAQUE(at);
		if (at >= size)
			break;
		OPAQUE(at);

		const u64 *node = (u64 *)&w->window[at & (MIN_PAGE_SIZE - sizeof(u64))];

		if (node_value(&n->objects, node) == n->held.closure && node_holds(&n->objects, node, TYPE_FUNCTION) && node_key(&n->objects, node)) {
			n->node_at = n->inner.address - size + at;
			return true;
		}
	}
	return false;
}

INLINE bool is_wanted(struct naming *n, u64 key)
{
	return is_word(text_of(&n->objects, key), n->wanted, n->wanted == WORD_PACKAGE ? sizeof("package") - 1 : sizeof("loaded") - 1);
}

/* Moves on to the next table. Returns true if a module is itself the closure. */
GLOBAL int search_outer(u32 slot)
{
	NAMING(slot, false);
	struct objects *o = &n->objects;

#pragma nounroll
	for (int i = 0; i < OUTER_NODES && n->outer.count; i++) {
		bpf_probe_read_user(n->node, o->dialect == LUA_51 ? 32 : 24, (void *)n->outer.address);
		n->outer.address += n->outer.stride;
		n->outer.count--;

		u64 key = node_key(o, n->node), value = node_value(o, n->node);

		if (key && !n->wanted && value == n->held.closure && node_holds(o, n->node, TYPE_FUNCTION)) {
			n->module = 0;
			n->node_at = n->outer.address - n->outer.stride;
			return true;
		}
		if (!key || !node_holds(o, n->node, TYPE_TABLE) || value == n->globals)
			continue;
		if (!n->wanted) {
			n->module = key;
			n->inner = nodes_of(o, value);
			break;
		}
		if (is_wanted(n, key)) {
			n->wanted = n->wanted == WORD_PACKAGE ? WORD_LOADED : 0;
			n->outer = nodes_of(o, value);
			break;
		}
	}
	return false;
}

/* Returns whether it has filled in n->name. Closures come and go, so once one of a function's has no export, no more are sought. */
GLOBAL int find_export(u32 slot)
{
	NAMING(slot, false);
	u64 has_none = mix(n->held.key, n->root);

	if (!n->held.closure || recall_code(has_none))
		return false;
	n->module = n->node_at = 0;
	n->wanted = WORD_PACKAGE;
	n->globals = globals_of(&n->objects, n->root);
	n->outer = n->inner = nodes_of(&n->objects, n->globals);
#pragma nounroll
	for (int i = 0; i < EXPORT_ROUNDS; i++)
		if (n->inner.count - 1 < MAX_MODULE_NODES ? search_inner(slot) : !n->outer.count || search_outer(slot))
			break;
	if (!READ_ONCE(n->node_at)) {
		remember_code(has_none, has_none);
		return false;
	}
	n->name = (struct name){.module = text_of(&n->objects, n->module), .witnesses = {n->node_at}};
	return name_by_string(slot, node_key_at(&n->objects, n->node_at));
}
