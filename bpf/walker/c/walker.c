/* The functions that generated code calls for ustack, kstack and usym. request.go describes them. */
#include "addresses.h"
#include "snapshot.h"
#include "step_amd64.h"
#include "visit.h"

enum context { CONTEXT_NONE, CONTEXT_USER_REGISTERS, CONTEXT_SAMPLE };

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

	if (outcome == WALKING && REQUEST_AT_RETURN(request))
		take_return(w);
	if (outcome == WALKING)
		outcome = settings.mode == MODE_USER ? note_first_frame(slot, w) : walk_frames(slot);
	if (outcome == UNREADABLE && in_execve(w))
		outcome = IN_EXECVE;
	if (outcome >= ASK_TABLE) {
		list_framed(slot, w);
		identity = take_snapshot(slot, outcome);
		if (REQUEST_EXACTLY(request))
			identity = PROVISIONAL | (outcome == ASK_TABLE ? ASK_TABLE : ASK_RULE);
		else if (!identity)
			outcome = NO_ROOM;
	}
	count(outcome);
	return release_walk(w, identity ?: store_stack(slot, outcome));
}

INLINE void read_context_registers(struct walk *w, void *ctx, enum context context)
{
	/* The kernel's side of a sample's context starts with a pointer to the registers. */
	void *registers = context == CONTEXT_SAMPLE ? (void *)kernel_word((u64)ctx) : ctx;

	w->start.registers.cs = 0;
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
	return walk_user_stack(slot, request);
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
GLOBAL u64 sonde_usym(u64 address, u64 request)
{
	int slot = acquire_walk();
	WALK(slot, no_scratch());

	if (!enter_space(w))
		w->space = w->found = 0;
	start_stack(w, USER_SYMBOL, request);
	find_mapping(slot, address);
	if (settings.have_types && !w->mapping.file && !w->mapping.executable)
		add_anonymous_data(slot, w, address);
	else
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
	exchange.inode = MEMBER(MEMBER(find_vma(slot, *address), vma_file), file_inode);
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

/* Likewise for visit.h. */
SEC("raw_tracepoint") int sonde_visit_entry_points(u64 *ctx)
{
	struct visit_context *one = (void *)ctx[0], *other = (void *)ctx[1];

	return sonde_visit(ctx[2]) + sonde_visit_ready() + sonde_visited_pid() + sonde_visited_tid() +
	       sonde_ask_ustack(one, ctx[2], ctx[3]) + sonde_ask_ustack(other, ctx[3], ctx[2]) + sonde_visited_ustack(ctx[2]) +
	       sonde_visited_kstack(one, ctx[2]) + sonde_visited_kstack(other, ctx[3]);
}

/* The layouts that no function's type mentions, for bpf2go. */
const struct stack_header *walker_stack_header SEC(".data.types");
const struct perf_map *walker_perf_map SEC(".data.types");
const struct visit *walker_visit SEC(".data.types");
const struct frame *walker_frame SEC(".data.types");
const struct memory_header *walker_memory_header SEC(".data.types");
const struct text_header *walker_text_header SEC(".data.types");
const struct python_build *walker_python_build SEC(".data.types");
const enum text_part *walker_text_part SEC(".data.types");
const struct registers_header *walker_registers_header SEC(".data.types");
const struct pending_return *walker_pending_return SEC(".data.types");

char walker_license[] SEC("license") = "Dual MIT/GPL";
