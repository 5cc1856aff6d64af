/*
 * A stack's identity, and sending each distinct stack to user space once.
 *
 * identity.go computes the same identity in user space.
 */
#pragma once

#include "generated.h"
#include "pids.h"
#include "sent.h"
#include "state.h"

#define REQUEST_LIMIT(request) ((request) & 0x7ff)
#define REQUEST_ADDRESSES(request) ((request) >> 11 & 1)
#define REQUEST_AT_RETURN(request) ((request) >> 12 & 1)
#define REQUEST_EXACTLY(request) ((request) >> 13 & 1)
#define REQUEST_CONTEXT(request) ((request) >> 14 & 3)
#define REQUEST_PASSED_CODE(request) ((request) >> 16 & 0x3f)
#define REQUEST_PASSED_WORDS(request) ((request) >> 22 & 0x3ff)
#define REQUEST_PROBE(request) ((request) >> 32)

INLINE void start_stack(struct walk *w, enum record_kind kind, u64 request)
{
	w->header.kind = kind;
	w->header.depth = w->header.stamp = w->matcher = w->generated = w->runtimes.urgent = 0;
	w->exactly = REQUEST_EXACTLY(request);
	w->header.probe = REQUEST_PROBE(request);
	w->header.limit = w->cut = REQUEST_LIMIT(request);
	w->header.addresses = REQUEST_ADDRESSES(request);
	w->limit = REQUEST_LIMIT(request) ?: settings.max_depth;
	w->reach = w->limit > settings.max_depth ? w->limit : settings.max_depth;
	w->address_mask = -REQUEST_ADDRESSES(request);
	w->hash = w->first_hash = mix(settings.seed + kind, kind == KERNEL_STACK ? 0 : w->space & w->address_mask);
}

/* Adds a frame in w->mapping. */
INLINE void add_frame(struct walk *w, u64 address, u64 exact)
{
	u64 offset = address - w->mapping.bias;

	append_frame(w, (struct frame){address, w->mapping.file, offset, exact},
		     (w->mapping.salt + offset) ^ (address << 16 & w->address_mask));
}

INLINE long send_stack_of(struct walk *w, u32 pid, u64 identity, enum outcome outcome, u64 flags)
{
	w->header.identity = identity;
	w->header.outcome = outcome;
	w->header.time = bpf_ktime_get_ns();
	w->header.pid = pid;
	w->header.space = w->space;
	w->header.probe_address = w->start.pc;

	u64 depth = w->header.depth;

	OPAQUE(depth);
	if (depth > MAX_DEPTH)
		return -1;
	return bpf_ringbuf_output(&sonde_stacks, &w->header, sizeof(w->header) + depth * sizeof(struct frame), flags);
}

INLINE long send_stack(struct walk *w, u64 identity, enum outcome outcome, u64 flags)
{
	return send_stack_of(w, sonde_pid(), identity, outcome, flags);
}

INLINE bool is_filling(void)
{
	return bpf_ringbuf_query(&sonde_stacks, BPF_RB_AVAIL_DATA) > settings.buffer_bytes / 8;
}

INLINE u64 provisional_identity(u32 slot, struct walk *w)
{
	u64 serial = ++w->snapshots << 16 | (u16)slot;

	return PROVISIONAL | (u64)w->header.depth << DEPTH_SHIFT | (serial & HASH_MASK);
}

INLINE u64 final_identity(u64 depth, u64 hash)
{
	return depth << DEPTH_SHIFT | (hash & HASH_MASK);
}

/* Returns the identity of a finished stack. */
GLOBAL u64 store_stack(u32 slot, enum outcome outcome)
{
	WALK(slot, NO_SCRATCH);
	u64 depth = w->header.depth;

	if (!depth)
		return outcome;

	enum perf_map_state names = w->generated ? check_perf_map(slot) : PERF_MAP_READ;

	if (names == PERF_MAP_UNREAD) {
		u64 provisional = provisional_identity(slot, w);
		bool sent = w->header.kind == USER_STACK && !is_filling() && !send_stack(w, provisional, outcome, BPF_RB_FORCE_WAKEUP);

		if (w->exactly)
			return PROVISIONAL | ASK_TABLE;
		if (sent)
			return provisional;
		w->hash = mix(w->hash, w->header.stamp);
	}

	u64 hash = mix(mix(w->hash, outcome), 0);
	u64 identity = final_identity(depth, hash);
	u64 *bucket = sent_bucket(hash);
	u64 mark = identity ^ exchange.epoch;

	if (!bucket)
		return NO_SCRATCH;
	if (was_sent(bucket, mark))
		return identity;

	/* User space looks often enough by itself, unless stacks pour in or their names wait to be read. */
	bool urgent = is_filling() || names != PERF_MAP_READ || w->runtimes.urgent;

	if (send_stack(w, identity, outcome, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP)) {
		count(UNSENT);
		return identity;
	}
	note_sent(bucket, mark);
	return identity;
}
