/*
 * Trails that end in the caller, for tail calls whose callee is not known in advance.
 *
 * The caller has a breakpoint on its call, which leaves a fresh mark, and one at the return
 * address. So a tail call that finds such a mark knows that its return will be caught. One that
 * does not asks sonde to set those breakpoints, and where programs may sleep it waits for that.
 * Each breakpoint at a return address ends one call, so tail calls that go round ask for more.
 */
#pragma once

#include "trails_amd64.h"

#define MAX_WAIT_NS 1000000000
#define MAX_LOOP_TURNS (1 << 23)

/* These are described in routines.go. */
enum departure { FOLLOWED, ASKED, MISSED };

struct caller {
	u64 return_address;
	u32 process, trail;
};

struct question {
	struct caller caller;
	u64 calls;
};

struct answer {
	u64 deadline;
	u32 calls;
	u16 final, padding;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
} sonde_questions SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__uint(key_size, sizeof(struct caller));
	__uint(value_size, sizeof(struct answer));
} sonde_answers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u64));
} sonde_overdue SEC(".maps");

INLINE bool returns_to(struct trail *mark, u64 address)
{
	return mark && address - mark->caller - 1 < MAX_CALL_BYTES;
}

GLOBAL int sonde_note_call(u32 trail, u64 call, u64 address)
{
	FIND_MARK(trail, call);
	struct trail fresh = {.caller = address};

	/* This call may come straight after one whose return is yet to be seen, at the same address. */
	if (returns_to(mark, address) && mark->calls)
		return 0;
	return bpf_map_update_elem(&sonde_trails, &key, &fresh, BPF_ANY);
}

/* The process may have run another program since the answer. */
INLINE bool has_breakpoint(u64 address)
{
	u8 opcode = 0;

	bpf_probe_read_user(&opcode, 1, (void *)address);
	return opcode == BREAKPOINT;
}

INLINE enum departure ask(struct question *question)
{
	struct answer *answer = bpf_map_lookup_elem(&sonde_answers, &question->caller);
	struct answer awaited = {.deadline = bpf_ktime_get_ns() + MAX_WAIT_NS};

	if (answer) {
		if (answer->calls >= question->calls && has_breakpoint(question->caller.return_address + answer->padding))
			return FOLLOWED;
		if (answer->final)
			return MISSED;
		if (answer->deadline)
			return ASKED;
		awaited.calls = answer->calls;
	}
	bpf_map_update_elem(&sonde_answers, &question->caller, &awaited, BPF_ANY);
	if (!bpf_ringbuf_output(&sonde_questions, question, sizeof(*question), BPF_RB_FORCE_WAKEUP))
		return ASKED;
	bpf_map_delete_elem(&sonde_answers, &question->caller);
	return MISSED;
}

GLOBAL int sonde_depart(u32 trail, u64 call, u64 function, u64 return_address, u32 process)
{
	FIND_MARK(trail, call);
	bool noted = returns_to(mark, return_address);
	struct trail next = {.function = function, .caller = return_address - 1, .calls = noted ? mark->calls + 1 : 1};

	if (!noted || next.calls > 1) {
		struct question question = {{return_address, process, trail}, next.calls};
		enum departure departure = ask(&question);

		if (departure != FOLLOWED)
			return departure;
	}
	return bpf_map_update_elem(&sonde_trails, &key, &next, BPF_ANY) ? MISSED : FOLLOWED;
}

/* Returns whether the wait is over. */
STATIC long wait_turn(u32 turn, struct caller *caller)
{
	struct answer *answer = bpf_map_lookup_elem(&sonde_answers, caller);
	u32 first = 0;
	u64 *overdue = bpf_map_lookup_elem(&sonde_overdue, &first);
	u8 opcode;

	if (!answer || !overdue || *overdue)
		return true;

	u64 deadline = READ_ONCE(answer->deadline);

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

GLOBAL int sonde_await_caller(u32 trail, u64 return_address, u32 process)
{
	struct caller caller = {return_address, process, trail};

	bpf_loop(MAX_LOOP_TURNS, wait_turn, &caller, 0);
	return 0;
}

GLOBAL int sonde_back_in_caller(u32 trail, u64 call, u64 address)
{
	FIND_MARK(trail, call);

	/* The next call may be at this address, and have been noted already. */
	if (!mark || mark->caller == address)
		return false;
	if (mark->calls)
		return true;
	bpf_map_delete_elem(&sonde_trails, &key);
	return false;
}
