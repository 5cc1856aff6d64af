/*
 * The walk's side of runtime.h: asking for a step, and running it. placing.h uses what a step has listed.
 *
 * A step is a program of its own, which is loaded when its runtime is first seen. So a run verifies
 * only the runtimes that it meets. A tail call from a function returns to that function's caller, but
 * takes the program's context, which GLOBAL functions lack. So the walk stops with AWAITS_STEP,
 * the entry point makes the call, and the walk goes on.
 *
 * A step that every thread may need is linked in instead, as are all where such calls cannot be made.
 */
#pragma once

#include "mapping.h"
#include "runtime.h"

/* The kernel allows an event 33 tail calls. After so many steps, a walk is left to user space. */
#define MAX_WALK_STEPS 32
/* Each runtime may then add to the snapshot. */
#define MAX_STEPS (MAX_WALK_STEPS + MAX_RUNTIMES)
#define RUNTIME_HINTS 4096

/* The loader makes one of these for each kind of program, as the kernel demands. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, MAX_RUNTIMES);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u32));
} sonde_steps SEC(".maps");

/* Guesses, checked before use, of an address in a runtime's library. User space writes them too. */
ARRAY(sonde_runtime_hints, u64, RUNTIME_HINTS);

/* A process is known by where its first stack starts, which is random and which a fork inherits. */
INLINE u64 *runtime_hint(struct walk *w, u32 runtime)
{
	return element(&sonde_runtime_hints, (CURRENT_SPACE(w, mm_start_stack) / 16 + runtime) % RUNTIME_HINTS);
}

/* Returns whether w->mapping is the runtime's code, and if so makes it the file of the next step. */
GLOBAL int enter_runtime_file(u32 slot, u32 runtime)
{
	WALK(slot, false);

	if (w->step.file != w->mapping.file || w->step.owner != runtime) {
		struct runtime_file *file = bpf_map_lookup_elem(&sonde_runtime_files, &w->mapping.file);

		if (!file || file->runtime != runtime)
			return false;
		w->step.file = w->mapping.file;
		w->step.owner = runtime;
	}
	w->step.bias = w->mapping.bias;

	u64 *hint = runtime_hint(w, runtime);

	if (hint && *hint != w->mapping.start)
		*hint = w->mapping.start;
	return true;
}

INLINE bool is_runtime_file(u32 slot, u64 address, u32 runtime)
{
	return address && find_mapping(slot, address) == MAPPED && enter_runtime_file(slot, runtime);
}

/* Looks for a runtime's file where the walk stands, in the program itself, and at the hint. */
GLOBAL int find_runtime_file(u32 slot, u32 runtime)
{
	WALK(slot, false);
	u64 *hint = runtime_hint(w, runtime);
	bool generated = w->generated;

	w->saved_mapping = w->mapping;

	bool found = (w->mapping.size && enter_runtime_file(slot, runtime)) ||
		     is_runtime_file(slot, CURRENT_SPACE(w, mm_start_code), runtime) || (hint && is_runtime_file(slot, *hint, runtime));

	w->mapping = w->saved_mapping;
	w->generated = generated;
	return found;
}

/* Returns the first of a set of runtimes that the process has, or 0. */
INLINE u32 find_runtime(u32 slot, u64 set)
{
#pragma nounroll
	for (u32 runtime = 1; runtime < MAX_RUNTIMES && set >> runtime; runtime++) {
		u64 member = set >> runtime & 1;

		OPAQUE(member);
		if (member && find_runtime_file(slot, runtime))
			return runtime;
	}
	return 0;
}

/* Has the walk stop for a step. It goes on with this outcome unless the step sets another. */
INLINE enum outcome ask_for_step(struct walk *w, u32 runtime, enum step_request request, enum outcome otherwise)
{
	w->step.runtime = runtime;
	w->step.request = request;
	w->outcome = otherwise;
	return AWAITS_STEP;
}

/* Returns the runtimes that may have more to list. */
INLINE u64 unlisted(struct walk *w)
{
	return ~w->runtimes.asked | w->runtimes.partial;
}

INLINE enum outcome ask_for_list(struct walk *w, u32 runtime, enum outcome then)
{
	w->runtimes.asked |= 1 << runtime;
	w->runtimes.broken |= 1 << runtime;
	w->runtimes.partial &= ~(1 << runtime);
	*frame_list(w, runtime) = (struct frame_list){w->runtimes.listed, w->runtimes.listed, w->runtimes.listed};
	return ask_for_step(w, runtime, LIST_FRAMES, then);
}

/* For SEEKS_COMPILER. With nothing to ask, the step is one that does nothing. */
INLINE enum outcome seek_compiler(u32 slot, struct walk *w)
{
	u32 runtime = w->runtimes.compiler = find_runtime(slot, w->runtimes.compilers);

	w->runtimes.compilers = runtime ? 1 << runtime : 0;
	if (runtime && unlisted(w) >> runtime & 1)
		return ask_for_list(w, runtime, WALKING);
	return ask_for_step(w, 0, LIST_FRAMES, WALKING);
}

/* Asks the next runtime that may add to a snapshot. Returns false if there is none. */
INLINE bool ask_before_snapshot(u32 slot, struct walk *w)
{
	u32 runtime = find_runtime(slot, exchange.listers & unlisted(w));

	if (runtime)
		return ask_for_list(w, runtime, w->outcome);
#pragma nounroll
	for (runtime = 1; runtime < MAX_RUNTIMES; runtime++) {
		if (w->unasked >> runtime & 1) {
			w->unasked &= ~(1 << runtime);
			return ask_for_step(w, runtime, DESCRIBE_STACKS, w->outcome);
		}
	}
	return false;
}

/* Returns whether the runtime's step is linked in, and has run. steps.go writes the body. */
GLOBAL int run_linked_step(u32 slot, u32 runtime)
{
	int ran;

	asm volatile("%0 = 0" : "=r"(ran) : "r"(slot), "r"(runtime) : "memory");
	return ran;
}

STATIC int call_loaded_step(void *ctx, u32 runtime)
{
	int nothing = 0;

	bpf_tail_call(ctx, &sonde_steps, runtime);
	OPAQUE(nothing);
	return nothing;
}

INLINE void run_step(void *ctx, u32 slot, struct walk *w)
{
	if (!w->step.runtime || run_linked_step(slot, w->step.runtime))
		return;
	w->step.context = (u64)ctx;
	READ_ONCE(w->step.waiting) = true;
	call_loaded_step(ctx, w->step.runtime);
	READ_ONCE(w->step.waiting) = false;
}

INLINE bool is_waiting(u32 slot, void *ctx, u64 task)
{
	WALK(slot, false);

	return READ_ONCE(w->step.waiting) && w->step.context == (u64)ctx && w->task == task;
}

/*
 * Where a loaded step starts. A tail call passes on only the context, so this finds the slot. No two
 * walks of one task have the same context, and a program stays on its CPU even if it is preempted.
 */
STATIC int sonde_waiting_slot(void *ctx)
{
	u32 own = SCRATCH_SHARED_SLOTS + bpf_get_smp_processor_id();
	u64 task = bpf_get_current_task();

	if (is_waiting(own, ctx, task))
		return own;
#pragma nounroll
	for (u32 slot = 0; slot < SCRATCH_SHARED_SLOTS; slot++)
		if (is_waiting(slot, ctx, task))
			return slot;
	return SCRATCH_NONE;
}
