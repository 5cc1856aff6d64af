/*
 * Visits: a threads probe's run for a thread that is not the current one.
 *
 * The probe is an iterator over tasks. An iterator's program may ask to be run again for the same
 * task, and the kernel then returns to the reader first. So the program and user space take turns:
 *
 *	1. The program names the thread, and pauses. User space says whether it is in scope.
 *	2. If the script wants a ustack, the program notes how often the thread has left a CPU, sends
 *	   its registers as a snapshot without memory, and pauses. User space walks the live stack,
 *	   and writes back its final identity.
 *	3. If the thread is on no CPU and that count is the same, it has not run since 2. So the
 *	   stack is right and is still its present one, and the script runs. Otherwise 2 is repeated.
 *
 * Nothing stops the thread. The kernel cannot read its memory for us: the helper for that came with
 * Linux 5.18, and takes a typed pointer, which the walker's functions cannot be passed.
 */
#pragma once

#include "addresses.h"
#include "snapshot.h"

#define MAX_VISIT_TRIES 16
#define ON_A_CPU (~0ULL)

/* struct bpf_iter__task. */
struct visit_context {
	void *meta;
	struct task_struct *task;
};

ARRAY(sonde_visits, struct visit, 1);

#define VISIT(otherwise)                             \
	struct visit *v = element(&sonde_visits, 0); \
	if (!v)                                      \
	return otherwise

/* Returns a number that changes whenever the task has run, or ON_A_CPU. */
INLINE u64 switch_count(u64 task)
{
	/* The kernel counts a switch before it clears on_cpu, so they are read the other way round. */
	if (settings.have_on_cpu ? (u8)MEMBER(task, task_on_cpu) : task == bpf_get_current_task())
		return ON_A_CPU;
	return MEMBER(task, task_sleeps) + MEMBER(task, task_preemptions);
}

GLOBAL u64 sonde_visit(u64 task)
{
	VISIT(PASSED_OVER);

	if ((u32)MEMBER(task, task_exit_state))
		return PASSED_OVER;

	u32 tid = task_id_in_namespace(task);

	if (v->task != task || v->tid != tid) {
		u64 leader = MEMBER(task, task_leader);

		v->task = task;
		v->tid = tid;
		v->pid = task_id_in_namespace(leader);
		v->global_pid = MEMBER(upid_at(MEMBER(leader, task_pid), 0), upid_nr);
		v->verdict = UNDECIDED;
		v->tries = 0;
	}
	return v->verdict;
}

GLOBAL u64 sonde_visited_pid(void)
{
	VISIT(0);
	return v->pid;
}

GLOBAL u64 sonde_visited_tid(void)
{
	VISIT(0);
	return v->tid;
}

/* Returns whether the script may run. If not, the program calls sonde_ask_ustack for each of its stacks, and pauses. */
GLOBAL u64 sonde_visit_ready(void)
{
	VISIT(true);
	u64 before = v->switches;

	v->switches = switch_count(v->task);
	if (v->tries && v->switches == before && before != ON_A_CPU)
		return true;
	if (v->tries++ < MAX_VISIT_TRIES)
		return false;
	v->switches = ON_A_CPU;
	count(THREAD_RUNNING);
	return true;
}

GLOBAL u64 send_visited_thread(u32 slot, u64 request)
{
	WALK(slot, NO_SCRATCH);
	VISIT(NO_SCRATCH);
	enum outcome outcome = enter_space_of(w, v->task, false) ? start_at_registers(slot, w) : NO_SPACE;

	if (outcome == WALKING) {
		start_stack(w, USER_STACK, request);
		find_mapping(slot, w->pc);
		add_frame(w, w->pc, true);
		start_snapshot(slot, w, ASK_THREAD);
		w->start.in_python = w->start.python_frames = w->start.python_lost = 0;
		w->start.tid = v->tid;
		w->start.thread_pointer = MEMBER(v->task, task_fsbase);

		bool sent = send_registers(slot) && !send_stack_of(w, v->pid, w->start.identity, ASK_THREAD, BPF_RB_NO_WAKEUP);

		outcome = sent ? ASK_THREAD : NO_ROOM;
	}
	count(outcome);
	return outcome == ASK_THREAD ? w->start.identity : outcome;
}

INLINE u64 ask_for_stack(struct task_struct *task, struct visit *v, u64 request)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	read_registers_at(w, settings.have_task_registers ? bpf_task_pt_regs(task) : learnt_registers(v->task));
	return release_walk(w, send_visited_thread(slot, request));
}

STATIC u64 sonde_ask_ustack(struct visit_context *ctx, u64 request, u64 index)
{
	VISIT(NO_SCRATCH);
	struct task_struct *task = ctx->task;

	if (!task || v->switches == ON_A_CPU)
		return THREAD_RUNNING;
	return v->stacks[index % MAX_VISIT_STACKS] = ask_for_stack(task, v, request);
}

GLOBAL u64 sonde_visited_ustack(u64 index)
{
	VISIT(NO_SCRATCH);
	return v->switches == ON_A_CPU ? THREAD_RUNNING : v->stacks[index % MAX_VISIT_STACKS];
}

STATIC u64 sonde_visited_kstack(struct visit_context *ctx, u64 request)
{
	VISIT(NO_SCRATCH);
	struct task_struct *task = ctx->task;

	if (!task)
		return NO_SPACE;

	int slot = acquire_walk();
	WALK(slot, no_scratch());
	/* If there is a ustack, the two are of one moment. */
	u64 switches = v->tries ? v->switches : switch_count(v->task);
	s64 bytes = bpf_get_task_stack(task, w->addresses, address_bytes(w, request), 0);

	if (switches == ON_A_CPU || switch_count(v->task) != switches)
		return release_walk(w, THREAD_RUNNING);
	return store_addresses(slot, request, KERNEL_STACK, bytes);
}
