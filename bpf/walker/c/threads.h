/*
 * The stacks of threads other than the current one, for a threads probe.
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

#define MAX_THREAD_TRIES 16
#define ON_A_CPU (~0ULL)

/* struct bpf_iter__task. */
struct task_iterator {
	void *meta;
	struct task_struct *task;
};

/* It needs no order: the program runs within a read by the one thread that uses this in user space. */
ARRAY(sonde_iterated, struct iterated_thread, 1);

#define ITERATED_THREAD(otherwise)                                \
	struct iterated_thread *t = element(&sonde_iterated, 0); \
	if (!t)                                                   \
	return otherwise

/* Returns a number that changes whenever the task has run, or ON_A_CPU. */
INLINE u64 switch_count(u64 task)
{
	/* The outer fences keep the reading of a stack between two calls. */
	FENCE();
	if (settings.have_on_cpu ? (u8)MEMBER(task, task_on_cpu) : task == bpf_get_current_task())
		return ON_A_CPU;
	/* The kernel counts a switch before it clears on_cpu, so they are read the other way round. */
	FENCE();

	u64 switches = MEMBER(task, task_sleeps) + MEMBER(task, task_preemptions);

	FENCE();
	return switches;
}

GLOBAL u64 sonde_enter_thread(u64 task)
{
	ITERATED_THREAD(PASSED_OVER);

	if ((u32)MEMBER(task, task_exit_state))
		return PASSED_OVER;

	u32 tid = task_id_in_namespace(task);

	if (t->task != task || t->tid != tid) {
		u64 leader = MEMBER(task, task_leader);

		t->task = task;
		t->tid = tid;
		t->pid = task_id_in_namespace(leader);
		t->global_pid = MEMBER(upid_at(MEMBER(leader, task_pid), 0), upid_nr);
		t->verdict = UNDECIDED;
		t->tries = 0;
	}
	return t->verdict;
}

GLOBAL u64 sonde_thread_pid(void)
{
	ITERATED_THREAD(0);
	return t->pid;
}

GLOBAL u64 sonde_thread_tid(void)
{
	ITERATED_THREAD(0);
	return t->tid;
}

/* Returns whether the script may run. If not, the program calls sonde_ask_thread_ustack for each of its stacks, and pauses. */
GLOBAL u64 sonde_thread_ready(void)
{
	ITERATED_THREAD(true);
	u64 before = t->switches;

	t->switches = switch_count(t->task);
	if (t->tries && t->switches == before && before != ON_A_CPU)
		return true;
	if (t->tries++ < MAX_THREAD_TRIES)
		return false;
	t->switches = ON_A_CPU;
	count(THREAD_RUNNING);
	return true;
}

GLOBAL u64 send_thread(u32 slot, u64 request)
{
	WALK(slot, NO_SCRATCH);
	ITERATED_THREAD(NO_SCRATCH);
	enum outcome outcome = enter_space_of(w, t->task, false) ? start_at_registers(slot, w, 0) : NO_SPACE;

	if (outcome == WALKING) {
		start_stack(w, USER_STACK, request);
		find_mapping(slot, w->pc);
		add_frame(w, w->pc, true);
		start_snapshot(w, ASK_THREAD);
		w->start.identity = provisional_identity(slot, w);
		w->start.tid = t->tid;
		w->start.thread_pointer = thread_pointer(w);

		bool sent = send_registers(slot) && !send_stack_of(w, t->pid, w->start.identity, ASK_THREAD, BPF_RB_NO_WAKEUP);

		outcome = sent ? ASK_THREAD : NO_ROOM;
	}
	count(outcome);
	return outcome == ASK_THREAD ? w->start.identity : outcome;
}

INLINE u64 ask_for_stack(struct task_struct *task, struct iterated_thread *t, u64 request)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	read_registers_at(w, settings.have_task_registers ? bpf_task_pt_regs(task) : learnt_registers(t->task));
	return release_walk(w, send_thread(slot, request));
}

STATIC u64 sonde_ask_thread_ustack(struct task_iterator *ctx, u64 request, u64 index)
{
	ITERATED_THREAD(NO_SCRATCH);
	struct task_struct *task = ctx->task;

	if (!task || t->switches == ON_A_CPU)
		return THREAD_RUNNING;
	return t->stacks[index % MAX_THREAD_STACKS] = ask_for_stack(task, t, request);
}

GLOBAL u64 sonde_thread_ustack(u64 index)
{
	ITERATED_THREAD(NO_SCRATCH);
	return t->switches == ON_A_CPU ? THREAD_RUNNING : t->stacks[index % MAX_THREAD_STACKS];
}

STATIC u64 sonde_thread_kstack(struct task_iterator *ctx, u64 request)
{
	ITERATED_THREAD(NO_SCRATCH);
	struct task_struct *task = ctx->task;

	if (!task)
		return NO_SPACE;

	int slot = acquire_walk();
	WALK(slot, no_scratch());
	/* If there is a ustack, the two are of one moment. */
	u64 switches = t->tries ? t->switches : switch_count(t->task);
	s64 bytes = bpf_get_task_stack(task, w->addresses, address_bytes(w, request), 0);

	if (switches == ON_A_CPU || switch_count(t->task) != switches)
		return release_walk(w, THREAD_RUNNING);
	return store_addresses(slot, request, KERNEL_STACK, bytes);
}
