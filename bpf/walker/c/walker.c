/* The functions that generated code calls for ustack, kstack and usym. request.go describes them. */
#include "snapshot.h"
#include "step_amd64.h"

enum context { CONTEXT_NONE, CONTEXT_USER_REGISTERS, CONTEXT_SAMPLE };

GLOBAL int acquire_walk(void)
{
	return scratch_acquire(&sonde_walks);
}

INLINE u64 release_walk(struct walk *w, u64 identity)
{
	scratch_release(&w->claim);
	return identity;
}

INLINE u64 no_scratch(void)
{
	count(NO_SCRATCH);
	return NO_SCRATCH;
}

/* With unwind=user the frame is only what is printed if there is no room for the snapshot. */
INLINE enum outcome note_first_frame(u32 slot, struct walk *w)
{
	find_mapping(slot, w->pc);
	add_frame(w, w->pc, true);
	return w->header.limit == 1 ? CUT : ASK_ALWAYS;
}

GLOBAL u64 walk_user_stack(u32 slot, u64 request)
{
	WALK(slot, NO_SCRATCH);
	bool has_space = enter_space(w);

	start_stack(w, USER_STACK, request);

	enum outcome outcome = has_space ? start_at_task(slot, w) : NO_SPACE;
	u64 identity = 0;

	if (outcome == WALKING)
		outcome = settings.mode == MODE_USER ? note_first_frame(slot, w) : walk_frames(slot);
	if (outcome == UNREADABLE && in_execve(w))
		outcome = IN_EXECVE;
	if (outcome >= ASK_TABLE && !(identity = take_snapshot(slot, outcome)))
		outcome = NO_ROOM;
	count(outcome);
	return release_walk(w, identity ?: store_stack(slot, outcome));
}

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

GLOBAL u64 store_addresses(u32 slot, u64 request, enum record_kind kind, s64 bytes)
{
	WALK(slot, NO_SCRATCH);
	enum outcome outcome = WHOLE;

	if (bytes <= 0 || (kind == USER_STACK && !enter_space(w)))
		outcome = NO_SPACE;
	if (kind == KERNEL_STACK)
		w->mapping = (struct mapping){};
	w->start.registers.ip = w->addresses[0];
	start_stack(w, kind, request);
#pragma nounroll
	for (u64 first = 0; first < MAX_DEPTH && first < (u64)bytes / 8 && outcome == WHOLE; first += 32)
		if (!add_addresses(slot, first, (u64)bytes / 8))
			outcome = NO_RULES;
	if (kind == USER_STACK)
		count(outcome);
	return release_walk(w, store_stack(slot, outcome));
}

/* bpf_get_stackid would be shorter, but drops stacks whose hashes collide. */
INLINE u64 stack_from_kernel(void *ctx, u64 request, enum record_kind kind)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());
	u64 bytes = (REQUEST_LIMIT(request) ?: settings.max_depth) * sizeof(u64);

	OPAQUE(bytes);
	if (bytes > sizeof(w->addresses))
		bytes = sizeof(w->addresses);
	return store_addresses(slot, request, kind,
			       bpf_get_stack(ctx, w->addresses, bytes, kind == USER_STACK ? BPF_F_USER_STACK : 0));
}

INLINE void read_context_registers(struct walk *w, void *ctx, enum context context)
{
	/* The kernel's side of a sample's context starts with a pointer to the registers. */
	void *registers = context == CONTEXT_SAMPLE ? (void *)kernel_word((u64)ctx) : ctx;

	w->start.registers.cs = 0;
	if (context != CONTEXT_NONE)
		bpf_probe_read_kernel(&w->start.registers, sizeof(struct registers), registers);
}

STATIC u64 sonde_ustack(void *ctx, u64 request)
{
	if (settings.mode == MODE_FP)
		return stack_from_kernel(ctx, request, USER_STACK);

	int slot = acquire_walk();
	WALK(slot, no_scratch());

	if (!settings.have_types)
		read_context_registers(w, ctx, REQUEST_CONTEXT(request));
	return walk_user_stack(slot, request);
}

STATIC u64 sonde_kstack(void *ctx, u64 request)
{
	return stack_from_kernel(ctx, request, KERNEL_STACK);
}

/* A symbol is a stack of one frame, so it too means the same in every process and outlives them. */
GLOBAL u64 sonde_usym(u64 address, u64 request)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	if (!enter_space(w))
		w->space = w->found = 0;
	start_stack(w, USER_SYMBOL, request);
	find_mapping(slot, address);
	if (settings.have_types && !w->mapping.file && !w->mapping.executable)
		w->mapping.file = ANONYMOUS_DATA_KEY;
	add_frame(w, address, true);
	w->start.registers.ip = 0;
	if (settings.have_types)
		read_task_registers(w);
	return release_walk(w, store_stack(slot, WHOLE));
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
	return release_walk(w, mapped);
}

/* Test-run by the tests: walks a made-up stack in their own memory, from pc, sp and bp, with no snapshot. */
SEC("raw_tracepoint") int sonde_walk_from(u64 *arguments)
{
	int slot = acquire_walk();
	WALK(slot, NO_SCRATCH);

	enter_space(w);
	start_stack(w, USER_STACK, arguments[3]);
	start_at_task(slot, w);
	w->pc = arguments[0];
	w->sp = arguments[1];
	w->bp = arguments[2];

	enum outcome outcome = walk_frames(slot);

	send_stack(w, store_stack(slot, outcome), outcome, 0);
	return release_walk(w, outcome);
}

/* Never loaded: it keeps the entry points in the object, and hides their arguments from the optimiser. */
SEC("raw_tracepoint") int sonde_entry_points(u64 *ctx)
{
	u64 *other = ctx;

	OPAQUE(other);
	return sonde_ustack(ctx, ctx[0]) + sonde_ustack(other, ctx[1]) + sonde_kstack(ctx, ctx[0]) +
	       sonde_kstack(other, ctx[1]) + sonde_usym(ctx[0], ctx[1]) + sonde_pid() + sonde_tid();
}

/* The layouts that no function's type mentions, for bpf2go. */
const struct stack_header *walker_stack_header SEC(".data.types");
const struct frame *walker_frame SEC(".data.types");
const struct memory_header *walker_memory_header SEC(".data.types");
const struct text_header *walker_text_header SEC(".data.types");
const struct python_build *walker_python_build SEC(".data.types");
const enum text_part *walker_text_part SEC(".data.types");
const struct registers_header *walker_registers_header SEC(".data.types");
const struct pending_return *walker_pending_return SEC(".data.types");

char walker_license[] SEC("license") = "Dual MIT/GPL";
