/*
 * Tracking a call until it is back in its caller, for tail calls whose callee is not known in advance.
 *
 * The caller has a breakpoint on its call, which adds a fresh record, and one at the return
 * address. So a tail call that finds such a record knows that its return will be caught. One that
 * does not sends sonde a request for those breakpoints, and where programs may sleep it waits for the response.
 * Each breakpoint at a return address ends one call, so tail calls that go round request more.
 */
#pragma once

#include "tailcalls.h"

#define MAX_WAIT_NS 1000000000
#define MAX_LOOP_TURNS (1 << 23)

/* These are described in routines.go. */
enum outcome { TRACKED, REQUESTED, MISSED };

struct caller {
	u64 return_address;
	u32 process, group;
};

struct request {
	struct caller caller;
	u64 calls;
};

struct response {
	u64 deadline;
	u32 calls;
	u16 final, padding;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
} sonde_requests SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__uint(key_size, sizeof(struct caller));
	__uint(value_size, sizeof(struct response));
} sonde_responses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u64));
} sonde_overdue SEC(".maps");

INLINE bool returns_to(struct tracked_call *tracked, u64 address)
{
	return tracked && address - tracked->caller - 1 < MAX_CALL_BYTES;
}

GLOBAL int sonde_note_call(u32 group, u64 call, u64 address)
{
	FIND_TRACKED(group, call);
	struct tracked_call fresh = {.caller = address};

	/* This call may come straight after one whose return is yet to be seen, at the same address. */
	if (returns_to(tracked, address) && tracked->calls)
		return 0;
	return bpf_map_update_elem(&sonde_tracked, &key, &fresh, BPF_ANY);
}

/* The process may have run another program since the response. */
INLINE bool has_breakpoint(u64 address)
{
	opcode_t opcode = 0;

	bpf_probe_read_user(&opcode, sizeof(opcode), (void *)address);
	return opcode == BREAKPOINT;
}

/* Until sonde responds, so many calls can end at the caller. */
INLINE enum outcome send_request(struct request *request, u32 calls)
{
	struct response awaited = {.deadline = bpf_ktime_get_ns() + MAX_WAIT_NS, .calls = calls};

	bpf_map_update_elem(&sonde_responses, &request->caller, &awaited, BPF_ANY);
	if (!bpf_ringbuf_output(&sonde_requests, request, sizeof(*request), BPF_RB_FORCE_WAKEUP))
		return REQUESTED;
	bpf_map_delete_elem(&sonde_responses, &request->caller);
	return MISSED;
}

GLOBAL int sonde_request(u32 group, u64 address, u32 process, u64 value)
{
	struct request request = {{address, process, group}, value};

	return send_request(&request, 0);
}

INLINE enum outcome ensure_breakpoints(struct request *request)
{
	struct response *response = bpf_map_lookup_elem(&sonde_responses, &request->caller);

	if (!response)
		return send_request(request, 0);
	if (response->calls >= request->calls && has_breakpoint(request->caller.return_address + response->padding))
		return TRACKED;
	if (response->final)
		return MISSED;
	return response->deadline ? REQUESTED : send_request(request, response->calls);
}

GLOBAL int sonde_track_to_caller(u32 group, u64 call, u64 function, u64 return_address, u32 process)
{
	FIND_TRACKED(group, call);
	bool noted = returns_to(tracked, return_address);
	struct tracked_call next = {.function = function, .caller = return_address - 1, .calls = noted ? tracked->calls + 1 : 1};

	if (!noted || next.calls > 1) {
		struct request request = {{return_address, process, group}, next.calls};
		enum outcome outcome = ensure_breakpoints(&request);

		if (outcome != TRACKED)
			return outcome;
	}
	return bpf_map_update_elem(&sonde_tracked, &key, &next, BPF_ANY) ? MISSED : TRACKED;
}

/* Returns whether the wait is over. */
STATIC long wait_turn(u32 turn, struct caller *caller)
{
	struct response *response = bpf_map_lookup_elem(&sonde_responses, caller);
	u32 first = 0;
	u64 *overdue = bpf_map_lookup_elem(&sonde_overdue, &first);
	opcode_t opcode;

	if (!response || !overdue || *overdue)
		return true;

	u64 deadline = READ_ONCE(response->deadline);

	if (!deadline)
		return true;
	if (bpf_ktime_get_ns() > deadline) {
		*overdue = true;
		return true;
	}
	/* No helper sleeps, but this one lets other tasks have the CPU, however the kernel preempts. */
	bpf_copy_from_user_task(&opcode, 1, (void *)caller->return_address, bpf_get_current_task_btf(), 0);
	return false;
}

GLOBAL int sonde_await_response(u32 group, u64 return_address, u32 process)
{
	struct caller caller = {return_address, process, group};

	bpf_loop(MAX_LOOP_TURNS, wait_turn, &caller, 0);
	return 0;
}

GLOBAL int sonde_back_in_caller(u32 group, u64 call, u64 address)
{
	FIND_TRACKED(group, call);

	/* The next call may be at this address, and have been noted already. */
	if (!tracked || tracked->caller == address)
		return false;
	if (tracked->calls)
		return true;
	bpf_map_delete_elem(&sonde_tracked, &key);
	return false;
}

/* The jump may itself be where another call returns, and that call's breakpoint may run after this one. */
GLOBAL int sonde_jump_past_call(u32 group, u64 call, u64 address)
{
	FIND_TRACKED(group, call);

	if (tracked && !(tracked->calls && tracked->caller + 1 == address))
		bpf_map_delete_elem(&sonde_tracked, &key);
	return 0;
}
