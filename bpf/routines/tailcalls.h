/*
 * Tracking which calls of a probed function have gone on in another, by a tail call.
 *
 * A call is known by the place of its return address, or by the stack pointer on entry where a call
 * pushes nothing. A tail call keeps either, and a nested call has another. The jump adds a
 * record of it, the callee's entry confirms that, and the callee's return removes it. An exception
 * leaves a record behind, but the next call of the callee from that place finds it confirmed already,
 * and removes it. Records that nobody comes back to are the first that the map evicts.
 *
 * The breakpoints that work together on one function's calls share a group number.
 */
#pragma once

#include "base.h"

#include ARCH_HEADER(instructions.h)

struct call_key {
	u64 call;
	u32 process, group;
};

struct tracked_call {
	u64 function;
	/* For a call that is tracked to the caller, an address within the call instruction. */
	u64 caller;
	u32 jumping;
	/* Tail calls may lead back to the function, and all those calls end in one return. */
	u32 calls;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__uint(key_size, sizeof(struct call_key));
	__uint(value_size, sizeof(struct tracked_call));
} sonde_tracked SEC(".maps");

#define KEY(group, call) {call, bpf_get_current_pid_tgid() >> 32, group}

/* Declares key and tracked. */
#define FIND_TRACKED(group, call)                \
	struct call_key key = KEY(group, call);  \
	struct tracked_call *tracked = bpf_map_lookup_elem(&sonde_tracked, &key)

GLOBAL int sonde_track_call(u32 group, u64 call, u64 function)
{
	struct call_key key = KEY(group, call);
	struct tracked_call fresh = {.function = function, .jumping = true, .calls = 1};

	return bpf_map_update_elem(&sonde_tracked, &key, &fresh, BPF_ANY);
}

GLOBAL int sonde_confirm_jump(u32 group, u64 call)
{
	FIND_TRACKED(group, call);

	if (tracked && tracked->jumping)
		tracked->jumping = false;
	else if (tracked)
		bpf_map_delete_elem(&sonde_tracked, &key);
	return 0;
}

GLOBAL int sonde_expect_jump(u32 group, u64 call)
{
	FIND_TRACKED(group, call);

	if (tracked)
		tracked->jumping = true;
	return 0;
}

GLOBAL u64 sonde_tracked_function(u32 group, u64 call)
{
	FIND_TRACKED(group, call);

	return tracked ? tracked->function : 0;
}

/* Returns whether the call was tracked. */
GLOBAL int sonde_untrack_call(u32 group, u64 call)
{
	FIND_TRACKED(group, call);

	if (!tracked)
		return false;
	if (tracked->calls > 1)
		tracked->calls--;
	else
		bpf_map_delete_elem(&sonde_tracked, &key);
	return true;
}
