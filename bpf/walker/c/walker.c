/* The functions that generated code calls for ustack, kstack and usym. request.go describes them. */
#include "addresses.h"
#include "snapshot.h"
#include "tasks.h"
#include "walk.h"

enum context { CONTEXT_NONE, CONTEXT_USER_REGISTERS, CONTEXT_SAMPLE };

/* With unwind=user the frame is only what is printed if there is no room for the snapshot. */
INLINE enum outcome note_first_frame(u32 slot, struct walk *w)
{
	find_mapping(slot, w->pc);
	add_frame(w, w->pc, true);
	return w->header.limit == 1 ? CUT : ASK_ALWAYS;
}

INLINE void start_user_stack(u32 slot, struct walk *w, u64 request)
{
	bool has_space = enter_space(w);

	start_stack(w, USER_STACK, request);
	w->snapshot = NO_SNAPSHOT;
	w->outcome = has_space ? start_at_task(slot, w, request) : NO_SPACE;
	if (w->outcome == WALKING && settings.mode == MODE_USER)
		w->outcome = note_first_frame(slot, w);
}

/* Walks on, and prepares the snapshot if one is needed. Returns true if a runtime's step must run first. */
INLINE bool walk_to_step(u32 slot, struct walk *w)
{
	if (settings.mode != MODE_USER && w->outcome == WALKING) {
		enum outcome outcome = w->runtimes.placing ? place_entries(slot) : WALKING;

		if (outcome == WALKING)
			outcome = walk_frames(slot);
		if (outcome == SEEKS_COMPILER)
			outcome = seek_compiler(slot, w);
		else if (w->runtimes.asked && w->header.limit && outcome < ASK_TABLE)
			outcome = end_limited_walk(slot, outcome);
		if (outcome == AWAITS_STEP && w->runtimes.steps++ < MAX_WALK_STEPS)
			return true;
		w->outcome = outcome == AWAITS_STEP ? ASK_RULE : outcome;
	}
	if (w->outcome < ASK_TABLE)
		return false;
	if (w->snapshot == NO_SNAPSHOT) {
		w->snapshot = has_room() ? SNAPSHOT_STARTED : SNAPSHOT_REFUSED;
		w->unasked = exchange.stack_owners;
		if (w->snapshot == SNAPSHOT_STARTED)
			start_snapshot(w, w->outcome);
	}
	return settings.have_types && w->snapshot == SNAPSHOT_STARTED && w->runtimes.steps++ < MAX_STEPS && ask_before_snapshot(slot, w);
}

INLINE bool continue_user_stack(u32 slot, struct walk *w)
{
	if (!walk_to_step(slot, w))
		return false;
	w->step.thread_pointer = CURRENT_TASK(w, task_thread_pointer);
	if (THREAD_POINTER_LAGS && bpf_probe_read_user(w->temporary, 1, (void *)w->step.thread_pointer))
		w->step.thread_pointer = 0;
	return true;
}

INLINE u64 finish_user_stack(u32 slot, struct walk *w)
{
	enum outcome outcome = w->outcome;
	u64 identity = 0;

	if (outcome == UNREADABLE && in_execve(&w->registers))
		outcome = IN_EXECVE;
	if (outcome >= ASK_TABLE) {
		if (w->snapshot == SNAPSHOT_STARTED) {
			list_framed(slot, w);
			identity = send_snapshot(slot, outcome);
		}
		if (w->exactly)
			identity = PROVISIONAL | (outcome == ASK_TABLE ? ASK_TABLE : ASK_RULE);
		else if (!identity)
			outcome = NO_ROOM;
	}
	count(outcome);
	return release_walk(w, identity ?: store_stack(slot, outcome));
}

/* Returns an identity, or AWAITS_STEP to be called again. It is one function, since a call can cost as much as a frame does. */
GLOBAL u64 walk_user_stack(u32 slot, u64 request, int first)
{
	WALK(slot, NO_SCRATCH);

	if (first)
		start_user_stack(slot, w, request);
	return continue_user_stack(slot, w) ? AWAITS_STEP : finish_user_stack(slot, w);
}

INLINE void read_context_registers(struct walk *w, void *ctx, enum context context)
{
	/* The kernel's side of a sample's context starts with a pointer to the registers. */
	void *registers = context == CONTEXT_SAMPLE ? (void *)kernel_word((u64)ctx) : ctx;

	forget_registers(&w->registers);
	if (context != CONTEXT_NONE)
		read_registers_at(w, (u64)registers);
}

STATIC u64 sonde_ustack(void *ctx, u64 request)
{
	if (settings.mode == MODE_FP)
		return stack_from_kernel(ctx, request, USER_STACK);

	int slot = acquire_walk();
	WALK(slot, no_scratch());

	if (!settings.have_types)
		read_context_registers(w, ctx, REQUEST_CONTEXT(request));

	u64 identity = walk_user_stack(slot, request, true);

#pragma nounroll
	for (int i = 0; i < MAX_STEPS && identity == AWAITS_STEP; i++) {
		run_step(ctx, slot, w);
		identity = walk_user_stack(slot, request, false);
	}
	return identity;
}

STATIC u64 sonde_kstack(void *ctx, u64 request)
{
	return stack_from_kernel(ctx, request, KERNEL_STACK);
}

/* A file's zeroed variables lie right after the rest of it. So the frame's offset is the lasting half of that file's key. */
INLINE void add_anonymous_data(u32 slot, struct walk *w, u64 address)
{
	u32 before = w->mapping.size && find_mapping(slot, w->mapping.start - 1) == MAPPED ? w->mapping.file >> 32 : 0;

	w->generated = false;
	append_frame(w, (struct frame){address, ANONYMOUS_DATA_KEY, before, true}, mix(generated_salt(w) + address, before));
}

/* A symbol is a stack of one frame, so it too means the same in every process and outlives them. */
INLINE void start_symbol(u32 slot, struct walk *w, bool has_space, u64 address, u64 request)
{
	if (!has_space)
		w->space = w->found = 0;
	start_stack(w, USER_SYMBOL, request);
	find_mapping(slot, address);
	if (settings.have_types && !w->mapping.file && !w->mapping.executable)
		add_anonymous_data(slot, w, address);
	else
		add_frame(w, address, true);
}

GLOBAL u64 sonde_usym(u64 address, u64 request)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	start_symbol(slot, w, enter_space(w), address, request);
	if (settings.have_types)
		read_task_registers(w);
	w->start.pc = settings.have_types ? w->registers.pc : 0;
	return release_walk(w, store_stack(slot, WHOLE));
}

GLOBAL u64 sonde_thread_usym(u64 address, u64 request)
{
	ITERATED_THREAD(NO_SCRATCH);
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	start_symbol(slot, w, enter_space_of(w, t->task, false), address, request);
	w->start.pc = 0;

	u64 identity = final_identity(1, mix(mix(w->hash, WHOLE), 0));

	if (send_stack_of(w, t->pid, identity, WHOLE, BPF_RB_NO_WAKEUP))
		count(UNSENT);
	return release_walk(w, identity);
}

/* Test-run by sonde: learns what it can from sonde's own task. Returns whether it found the registers. */
SEC("raw_tracepoint") int sonde_calibrate(void *ctx)
{
	u64 task = bpf_get_current_task();

	learn_pid_namespace(task);
	return settings.have_task_registers || learn_registers_offset(task);
}

/* Test-run by sonde: tells what the walker would make of an address in sonde's own memory. */
SEC("raw_tracepoint") int sonde_identify(u64 *address)
{
	int slot = acquire_walk();
	WALK(slot, false);

	enter_space(w);
	w->found = 0;

	bool mapped = find_mapping(slot, *address) == MAPPED;

	exchange.file = w->mapping.file;
	exchange.offset = *address - w->mapping.bias;
	exchange.inode = MEMBER(MEMBER(find_vma(slot, *address), vma_file), file_inode);
	return release_walk(w, mapped);
}

GLOBAL int continue_made_up_stack(u32 slot)
{
	WALK(slot, false);

	return continue_user_stack(slot, w);
}

/* Test-run by the tests: walks a made-up stack in their own memory, from pc, sp and fp, with no snapshot. */
SEC("raw_tracepoint") int sonde_walk_from(u64 *arguments)
{
	int slot = acquire_walk();
	WALK(slot, NO_SCRATCH);

	start_user_stack(slot, w, arguments[3]);
	w->pc = w->registers.pc = arguments[0];
	w->sp = w->registers.sp = arguments[1];
	w->fp = w->registers.fp = arguments[2];
#pragma nounroll
	for (int i = 0; i < MAX_STEPS && continue_made_up_stack(slot); i++)
		run_step(arguments, slot, w);
	send_stack(w, store_stack(slot, w->outcome), w->outcome, 0);
	return release_walk(w, w->outcome);
}

/* Never loaded: it keeps the entry points in the object, and hides their arguments from the optimiser. */
SEC("raw_tracepoint") int sonde_entry_points(u64 *ctx)
{
	u64 *other = ctx;

	OPAQUE(other);
	return sonde_ustack(ctx, ctx[0]) + sonde_ustack(other, ctx[1]) + sonde_kstack(ctx, ctx[0]) +
	       sonde_kstack(other, ctx[1]) + sonde_usym(ctx[0], ctx[1]) + sonde_pid() + sonde_tid() +
	       sonde_waiting_slot(ctx) + sonde_waiting_slot(other);
}

/* Likewise for threads.h and tasks.h. */
SEC("raw_tracepoint") int sonde_thread_entry_points(u64 *ctx)
{
	struct task_iterator *one = (void *)ctx[0], *other = (void *)ctx[1];

	return sonde_enter_thread(ctx[2]) + sonde_thread_ready() + sonde_thread_pid() + sonde_thread_tid() +
	       sonde_ask_thread_ustack(one, ctx[2], ctx[3]) + sonde_ask_thread_ustack(other, ctx[3], ctx[2]) +
	       sonde_thread_ustack(ctx[2]) + sonde_thread_kstack(one, ctx[2]) + sonde_thread_kstack(other, ctx[3]) +
	       sonde_thread_usym(ctx[2], ctx[3]) + sonde_enter_task(ctx[2]) + sonde_ask_task_ustack(ctx[2], ctx[3]) + sonde_task_word(ctx[2]);
}

/* The layouts that no function's type mentions, for bpf2go. */
const struct stack_header *walker_stack_header SEC(".data.types");
const struct perf_map *walker_perf_map SEC(".data.types");
const struct iterated_thread *walker_iterated_thread SEC(".data.types");
const struct frame *walker_frame SEC(".data.types");
const struct memory_header *walker_memory_header SEC(".data.types");
const struct runtime_header *walker_runtime_header SEC(".data.types");
const struct runtime_file *walker_runtime_file SEC(".data.types");
const enum runtime_counter *walker_runtime_counter SEC(".data.types");
const enum entry_kind *walker_entry_kind SEC(".data.types");
const enum group_flags *walker_group_flags SEC(".data.types");
const struct walk *walker_walk SEC(".data.types");
const enum rule_kind *walker_rule_kind SEC(".data.types");
const struct registers_header *walker_registers_header SEC(".data.types");
const struct pending_return *walker_pending_return SEC(".data.types");

char walker_license[] SEC("license") = "Dual MIT/GPL";
