/*
 * Most frames are a sub at a statement where it has been seen before. Those take one read, of the sub's body.
 * A statement lasts as long as its sub's ops, so a body that is still in use and unchanged vouches for the line too.
 */
#pragma once

#include "state.h"

#define KNOWN_CALLS 8192
#define KNOWN_AT_ONCE 12

/* Written without a lock: an entry torn by two writers fails its check. */
struct known_call {
	u64 check, body, code;
	u32 line, key;
};

ARRAY(sonde_perl_calls, struct known_call, KNOWN_CALLS);

INLINE u64 call_key(struct perl_walk *p, u64 sub, u64 statement)
{
	return mix(mix(p->key_of_thread, sub), statement);
}

INLINE u64 check_of(u64 key, const struct sub *sub, u64 code, u32 line)
{
	return mix(key + sub_key(sub), code) + line + ((u64)sub->flags << 32);
}

INLINE void remember_call(struct perl_walk *p)
{
	struct known_call *known = element(&sonde_perl_calls, p->call_key % KNOWN_CALLS);
	u32 line = p->statement.line;

	if (known && !may_be_renamed(&p->sub))
		*known = (struct known_call){check_of(p->call_key, &p->sub, p->code, line), p->body, p->code, line, p->call_key >> 32};
}

INLINE struct context *context_in_window(struct perl_walk *p)
{
	u64 at = p->next - p->window_first;

	OPAQUE(at);
	return at < CONTEXT_WINDOW && at < p->window_count ? &p->window[at] : 0;
}

/* Lists the frame of a context that is a plain call from Perl code. Returns false if it is not known. */
INLINE bool take_known_call(struct walk *w, struct perl_walk *p, const struct context *context)
{
	u64 key = call_key(p, context->sub, p->place);
	struct known_call *entry = element(&sonde_perl_calls, key % KNOWN_CALLS);

	if (!entry)
		return false;

	struct known_call known = *entry;

	if (known.key != key >> 32 || bpf_probe_read_user(&p->sub, sizeof(p->sub), (void *)known.body))
		return false;
	if (known.check != check_of(key, &p->sub, known.code, known.line) || p->sub.depth <= context->previous_depth)
		return false;
	/* The body may have gone to another closure of the same code. */
	if (p->sub.flags & SUB_IS_CLOSURE && user_word(context->sub) != known.body)
		return false;
	list_in_group(w, known.code, known.line);
	p->stack.top_call = context->previous_call;
	p->place = context->caller_statement;
	return true;
}

/* Moves on by known calls and plain blocks. Returns false at a context that needs more, as does the last one that fits the list. */
GLOBAL int take_known_calls(u32 slot)
{
	WALK(slot, false);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);

#pragma nounroll
	for (int i = 0; i < KNOWN_AT_ONCE; i++) {
		struct context *context = context_in_window(p);

		if (!context || p->next <= 0 || !has_room_for_frame(w))
			return false;
		if (p->next != p->stack.top_call) {
			if (BLOCKS_WITH_LOOPS >> CONTEXT_TYPE(context->flags) & 1)
				return false;
		} else if ((context->flags & ~SUB_HAS_ARGUMENTS) != CONTEXT_SUB || !context->return_op || context->previous_call >= p->next ||
			   !take_known_call(w, p, context)) {
			return false;
		}
		p->next--;
		p->innermost = false;
	}
	return true;
}
