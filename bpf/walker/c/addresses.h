/* Stacks that the kernel's own unwinder finds: kstack, and ustack with unwind=fp. */
#pragma once

#include "mapping.h"
#include "store.h"

#include ARCH_HEADER(uprobes.h)

/* Adds one of the addresses from the kernel's own unwinder. Returns false if it is not code. */
INLINE bool add_address(u32 slot, struct walk *w, u64 index)
{
	u64 address = w->addresses[index % MAX_DEPTH];

	if (w->header.kind == USER_STACK) {
		find_mapping(slot, address - (index > 0));
		if (settings.have_types && !w->mapping.executable)
			return false;
	}
	add_frame(w, address, !index);
	return true;
}

GLOBAL int add_addresses(u32 slot, u64 first, u64 end)
{
	WALK(slot, false);

#pragma nounroll
	for (int i = 0; i < 32 && first + i < end; i++)
		if (!add_address(slot, w, first + i))
			return false;
	return true;
}

/* The kernel's unwinder stops at its own limit without a word, so a stack that reaches that counts as longer. */
INLINE enum outcome end_of_addresses(struct walk *w, u64 found)
{
	if (found == w->header.limit)
		return WHOLE;
	if (found > w->limit || found == MAX_DEPTH)
		return TOO_DEEP;
	return found >= settings.kernel_max_depth ? KERNEL_LIMIT : WHOLE;
}

GLOBAL u64 store_addresses(u32 slot, u64 request, enum record_kind kind, s64 bytes)
{
	WALK(slot, NO_SCRATCH);
	enum outcome outcome = WHOLE;
	u64 found = (u64)bytes / 8;

	if (bytes <= 0 || (kind == USER_STACK && !enter_space(w)))
		outcome = NO_SPACE;
	if (kind == KERNEL_STACK)
		w->mapping = (struct mapping){};
	w->start.pc = w->addresses[0];
	start_stack(w, kind, request);
#pragma nounroll
	for (u64 first = 0; first < MAX_DEPTH && first < found && outcome == WHOLE; first += 32)
		if (!add_addresses(slot, first, found < w->limit ? found : w->limit))
			outcome = NO_RULES;
	if (outcome == WHOLE)
		outcome = end_of_addresses(w, found);
	if (kind == USER_STACK)
		count(outcome);
	return release_walk(w, store_stack(slot, outcome));
}

/* Returns how much of w->addresses a request may fill. One address too many shows that a stack is too deep. */
INLINE u64 address_bytes(struct walk *w, u64 request)
{
	u64 bytes = (REQUEST_LIMIT(request) ?: settings.max_depth + 1) * sizeof(u64);

	OPAQUE(bytes);
	return bytes > sizeof(w->addresses) ? sizeof(w->addresses) : bytes;
}

/* bpf_get_stackid would be shorter, but drops stacks whose hashes collide. */
INLINE u64 stack_from_kernel(void *ctx, u64 request, enum record_kind kind)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());
	s64 bytes = bpf_get_stack(ctx, w->addresses, address_bytes(w, request), kind == USER_STACK ? BPF_F_USER_STACK : 0);

	if (kind == USER_STACK && REQUEST_AT_RETURN(request))
		w->addresses[0] = return_target(ctx);
	return store_addresses(slot, request, kind, bytes);
}
