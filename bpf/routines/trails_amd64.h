/*
 * Trails: which calls of a probed function have gone on in another, by a tail call.
 *
 * A call is known by the place of its return address, which a tail call keeps. The jump marks
 * it, the callee's entry confirms the mark, and the callee's return takes it. An exception leaves
 * a mark behind, but the next call of the callee from that place finds it confirmed already, and
 * removes it. Marks that nobody comes back to are the first that the map evicts.
 */
#pragma once

#include "base.h"

#define BREAKPOINT 0xcc
#define MAX_CALL_BYTES 8

struct trail_key {
	u64 call;
	u32 process, trail;
};

struct trail {
	u64 function;
	/* For a trail that ends in the caller, an address within the call instruction. */
	u64 caller;
	u32 jumping;
	/* Tail calls may lead back to the function, and all those calls end in one return. */
	u32 calls;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__uint(key_size, sizeof(struct trail_key));
	__uint(value_size, sizeof(struct trail));
} sonde_trails SEC(".maps");

#define KEY(trail, call) {call, bpf_get_current_pid_tgid() >> 32, trail}

/* Declares key and mark. */
#define FIND_MARK(number, call)                   \
	struct trail_key key = KEY(number, call); \
	struct trail *mark = bpf_map_lookup_elem(&sonde_trails, &key)

/* The low bit of a jump's opcode negates the condition that the next three select. */
GLOBAL int sonde_jumps(u64 opcode, u64 flags)
{
	u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1, overflow = flags >> 11 & 1;
	u64 less = sign ^ overflow;
	u64 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 | (less | zero) << 7;

	return (holds >> (opcode >> 1 & 7) ^ opcode) & 1;
}

GLOBAL int sonde_trail_leave(u32 trail, u64 call, u64 function)
{
	struct trail_key key = KEY(trail, call);
	struct trail fresh = {.function = function, .jumping = true, .calls = 1};

	return bpf_map_update_elem(&sonde_trails, &key, &fresh, BPF_ANY);
}

GLOBAL int sonde_trail_arrive(u32 trail, u64 call)
{
	FIND_MARK(trail, call);

	if (mark && mark->jumping)
		mark->jumping = false;
	else if (mark)
		bpf_map_delete_elem(&sonde_trails, &key);
	return 0;
}

GLOBAL int sonde_trail_pass(u32 trail, u64 call)
{
	FIND_MARK(trail, call);

	if (mark)
		mark->jumping = true;
	return 0;
}

GLOBAL u64 sonde_trail_origin(u32 trail, u64 call)
{
	FIND_MARK(trail, call);

	return mark ? mark->function : 0;
}

/* Returns whether there was a mark. */
GLOBAL int sonde_trail_end(u32 trail, u64 call)
{
	FIND_MARK(trail, call);

	if (!mark)
		return false;
	if (mark->calls > 1)
		mark->calls--;
	else
		bpf_map_delete_elem(&sonde_trails, &key);
	return true;
}
