/*
 * A function that has been declared stays until the end of its request. So within one request, its address and
 * that of an instruction say what its frame is, and a place that has been seen before takes no read.
 */
#pragma once

#include "state.h"

#define KNOWN_PLACES 16384
#define KNOWN_AT_ONCE 16

/* Written without a lock: an entry torn by two writers fails its check. */
struct known_place {
	u64 check, code, line;
};

ARRAY(sonde_php_places, struct known_place, KNOWN_PLACES);

/* A request is known by its time, which is 0 until something asks for it. Apache's inner requests share that, but not the context. */
INLINE u64 request_key(struct walk *w, struct php_walk *p)
{
	bpf_probe_read_user(&p->server, sizeof(p->server), (void *)variable_address(w, p->build.server));
	return p->server.request_time ? code_key(w, p->server.context, p->server.request_time) : 0;
}

/* A call that ends a group is never remembered, nor is an innermost one whose instruction is in a register. */
INLINE u64 place_key(const struct php_walk *p, const struct call *call)
{
	return mix(mix(p->request + (call->flags & CALL_TOP) + p->innermost, call->function), call->instruction);
}

INLINE void remember_place(struct php_walk *p, u64 key, u64 line)
{
	struct known_place *known = element(&sonde_php_places, key % KNOWN_PLACES);

	if (known && p->request && p->code && !(p->call.flags & (CALL_TOP | CALL_CODE)) && !(p->function.flags & (IS_CLOSURE | IS_TRAMPOLINE)))
		*known = (struct known_place){(key ^ p->code) + line, p->code, line};
}

INLINE struct call *call_in_window(struct php_walk *p, u64 address)
{
	u64 at = address - p->window_at;

	if (at >= p->window_size)
		return 0;
	OPAQUE(at);
	return (struct call *)&p->window[at & (CALL_WINDOW - sizeof(u64))];
}

/* A caller mostly lies just below, so one read serves several. */
INLINE struct call *read_call(struct php_walk *p, u64 address)
{
	if (address - p->window_at >= p->window_size) {
		u64 below = address % MIN_PAGE_SIZE;

		OPAQUE(below);
		if (below > CALL_WINDOW - sizeof(u64))
			below = CALL_WINDOW - sizeof(u64);
		p->window_at = address - below;
		p->window_size = bpf_probe_read_user(p->window, below + sizeof(struct call), (void *)p->window_at) ? 0 : below + 1;
	}
	return call_in_window(p, address);
}

/* Lists the calls at known places. Returns false at one that needs more, as does the last one that fits the list. */
GLOBAL int take_known_calls(u32 slot)
{
	WALK(slot, false);
	struct php_walk *p = TEMPORARY(struct php_walk, w);

	if (!p->request || !p->next || p->delegators)
		return false;

	struct call *call = read_call(p, p->next);

	if (!call || !call->function || close_group(w, p) != LIST_MORE)
		return false;
#pragma nounroll
	for (int i = 0; i < KNOWN_AT_ONCE && call; i++) {
		u64 key = place_key(p, call);
		struct known_place *entry = element(&sonde_php_places, key % KNOWN_PLACES);

		if (!entry || !has_room_for_frame(w))
			return false;

		struct known_place known = *entry;

		if (known.check != (key ^ known.code) + known.line)
			return false;
		list_in_group(w, known.code, known.line);
		p->innermost = false;
		p->next = call->caller;
		call = call_in_window(p, p->next);
	}
	return true;
}
