/*
 * What a runtime's step includes. A step is one function, which the walk calls with w->step.request:
 *
 *	LIST_FRAMES      List the thread's frames, innermost first. This comes once in a walk: when that reaches
 *	                 the runtime's code, or before a snapshot. w->pc, sp and fp are where it stands.
 *	LEAVE_FRAME      The frame's rule is of the kind RULE_RUNTIME. Move pc, sp and fp to the caller, and set w->outcome.
 *	DESCRIBE_STACKS  Before a snapshot, a runtime that makes its own stacks fills in w->described and saved_sp.
 *
 * Both walkers put the listed frames among the native ones, and a list can say where in three ways:
 *
 *	anchor   An address within the native frame that runs the frame. That one is in Build.Interpreter.
 *	group    The frames that one call of the interpreter's loop runs. Build.Interpreter is then only that loop,
 *	         and its native frames are matched with the groups from the outermost. So a call that is just
 *	         starting or ending shifts nothing. enum group_flags says more of those.
 *	segment  A run of frames on the stack itself, of generated code or of Build.Owned. They take the place of
 *	         native frames, and the step says where the native walk goes on after them.
 *
 * A runtime that keeps no chain of its segments lists one at a time: see end_part.
 *
 * A frame is the identity of some code and a place in that: see names.h. The process's memory may hold
 * anything, so every loop and read needs a bound. Functions may nest three deep below the step.
 *
 * For a thread that is not running, user space emulates the step. So it uses no helpers but those for
 * maps, reads and the ring buffer, and of the walk only what is named here, w->space and w->exact.
 * If w->pc is w->registers.pc, the other registers are the frame's too.
 */
#pragma once

#include "rule_kinds.h"
#include "state.h"

/* By the file's key. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(struct runtime_file));
} sonde_runtime_files SEC(".maps");

/* Starts the definition of the step. The program is never loaded: it only keeps the step in the object. */
#define STEP(slot)                                       \
	GLOBAL int step(u32);                            \
	SEC("raw_tracepoint") int keep_step(u32 *unused) \
	{                                                \
		return step(*unused);                    \
	}                                                \
	GLOBAL int step(u32 slot)

/* Returns what user space has found out about the runtime's file, or NULL. */
INLINE const void *runtime_build(struct walk *w)
{
	struct runtime_file *file = bpf_map_lookup_elem(&sonde_runtime_files, &w->step.file);

	return file ? file->build : NULL;
}

/* Likewise for a file with a Build.Key. */
INLINE const void *module_build(u64 key)
{
	struct runtime_file *file = bpf_map_lookup_elem(&sonde_runtime_files, &key);

	return file ? file->build : NULL;
}

/* For one of runtimes.Variables. */
INLINE u64 variable_address(struct walk *w, u64 variable)
{
	return variable & 1 ? user_word(w->step.bias + variable - 1) : w->step.bias + variable;
}

INLINE struct frame_list *frame_list(struct walk *w, u64 runtime)
{
	OPAQUE(runtime);
	return &w->lists[runtime % MAX_RUNTIMES];
}

enum listing { LIST_MORE, LIST_WHOLE, LIST_EMPTY, LIST_BROKEN };

/* This and the next functions return LIST_MORE, or else what to end the list with. */
INLINE enum listing list_entry(struct walk *w, enum entry_kind kind, u64 address, u64 file, u32 offset)
{
	u64 index = w->runtimes.listed;

	OPAQUE(index);
	if (index >= MAX_DEPTH)
		return LIST_BROKEN;
	w->listed[index] = (struct frame){address, file, offset, kind, w->step.runtime};
	frame_list(w, w->step.runtime)->end = w->runtimes.listed = index + 1;
	return LIST_MORE;
}

/* One frame more than the limit shows that the stack is too deep. */
INLINE enum listing list_frame(struct walk *w, enum entry_kind kind, u64 address, u64 code, u32 place)
{
	u32 limit = kind == ENTRY_GROUPED ? w->reach : w->limit;

	if (list_entry(w, kind, address, code, place) != LIST_MORE)
		return limit < MAX_DEPTH ? LIST_BROKEN : LIST_WHOLE;
	return ++frame_list(w, w->step.runtime)->frames <= limit ? LIST_MORE : LIST_WHOLE;
}

/* Whether listing another would return LIST_MORE. */
INLINE bool has_room_for_frame(struct walk *w)
{
	return w->runtimes.listed < MAX_DEPTH && frame_list(w, w->step.runtime)->frames < w->limit;
}

INLINE enum listing list_anchored(struct walk *w, u64 anchor, u64 code, u32 place)
{
	return list_frame(w, ENTRY_ANCHORED, anchor, code, place);
}

INLINE enum listing list_in_group(struct walk *w, u64 code, u32 place)
{
	return list_frame(w, ENTRY_GROUPED, 0, code, place);
}

/* Notes whether the walk has passed one native frame for each of a runtime's groups. */
INLINE void match_groups(struct walk *w, u32 runtime)
{
	struct frame_list *list = frame_list(w, runtime);

	w->runtimes.misplaced &= ~(1 << runtime);
	w->runtimes.misplaced |= (list->groups && list->groups != list->loops) << runtime;
}

/*
 * Every group needs an end, the outermost too. One may be empty. The floor is for a step that may list
 * groups out of order: the stack is marked unless this one's native frame ends above it.
 */
INLINE enum listing end_group_above(struct walk *w, u32 flags, u64 floor)
{
	struct frame_list *list = frame_list(w, w->step.runtime);

	if (!list->groups++ && flags & GROUP_MAY_BE_IDLE)
		list->idle = list->end + 1 - list->first;
	list->doubts |= list->groups == 1 ? flags & ~GROUP_MAY_BE_IDLE : flags;
	return list_entry(w, ENTRY_GROUP_END, floor, 0, flags);
}

INLINE enum listing end_group_with(struct walk *w, u32 flags)
{
	return end_group_above(w, flags, 0);
}

INLINE enum listing end_group(struct walk *w)
{
	return end_group_with(w, 0);
}

/* The segment is taken when the native walk comes to the runtime's code with its sp in this range. */
INLINE enum listing begin_segment(struct walk *w, struct range sp)
{
	frame_list(w, w->step.runtime)->segment = w->runtimes.listed;
	return list_entry(w, ENTRY_SEGMENT, sp.from, 0, sp.to - sp.from);
}

INLINE enum listing list_in_segment(struct walk *w, u64 code, u32 place)
{
	return list_frame(w, ENTRY_IN_SEGMENT, 0, code, place);
}

/* The registers are those of the native code that called the segment's outermost frame, and pc is a return address. */
INLINE enum listing end_segment(struct walk *w, u64 pc, u64 sp, u64 fp)
{
	u64 begun = frame_list(w, w->step.runtime)->segment;

	OPAQUE(begun);
	w->listed[begun % MAX_DEPTH].file = fp;
	return list_entry(w, ENTRY_SEGMENT_END, sp, pc, 0);
}

/*
 * Ends a segment and the list. The step is asked again when the walk next comes to generated code, and before a
 * snapshot. Only user space will then find the further segments, so the step lists possible frames instead.
 */
INLINE enum listing end_part(struct walk *w, u64 pc, u64 sp, u64 fp)
{
	u64 index = w->runtimes.listed;

	if (end_segment(w, pc, sp, fp) != LIST_MORE)
		return LIST_BROKEN;
	OPAQUE(index);
	w->listed[index % MAX_DEPTH].offset = true;
	w->runtimes.partial |= 1 << w->step.runtime;
	return LIST_WHOLE;
}

/* If so, user space's walk will begin at w->start. */
INLINE bool precedes_snapshot(struct walk *w)
{
	return w->snapshot == SNAPSHOT_STARTED;
}

/* Says what frame there is at a pc of generated code, and its rule of the kind RULE_SP or RULE_BP. The walk need not come to it. */
INLINE enum listing list_possible(struct walk *w, u64 pc, u64 code, u32 place, u32 rule)
{
	if (w->runtimes.listed >= MAX_DEPTH - 1)
		return LIST_WHOLE;
	list_entry(w, ENTRY_POSSIBLE, pc, code, place);
	return list_entry(w, ENTRY_CODE_RULE, pc, pc, rule);
}

#define MAX_CODE_EXCEPTIONS 3

/*
 * For generated code whose frames are all alike, and stay among the native ones. It must come first in the list.
 * With a rule of an interpreter's kind, a frame runs a group. Exceptions for separate parts of the code may be listed just before it.
 */
INLINE enum listing list_code_rule(struct walk *w, struct range code, u32 rule)
{
	struct frame_list *list = frame_list(w, w->step.runtime);

	list->code = code;
	list->code_rule = rule;
	list->first = list->next = w->runtimes.listed + 1;
	w->runtimes.placed++;
	return list_entry(w, ENTRY_CODE_RULE, code.from, code.to, list->code_rule);
}

/*
 * Takes the place of list_code_rule for generated code whose frames differ in size, and must come last in the list. Only the
 * callers, which are in the runtime's file, call that code. So a frame ends with the first return address among them,
 * and one that makes a call has at least so many bytes. It is not shown as an address: the Reader names it.
 */
INLINE void list_called_code(struct walk *w, struct range code, struct range callers, u32 least_bytes, u32 saved_fp)
{
	struct frame_list *list = frame_list(w, w->step.runtime);

	list->code = code;
	list->callers = callers;
	list->code_rule = MAKE_RULE(RULE_OWNED, least_bytes, saved_fp, 0);
	if (list_entry(w, ENTRY_CALLED_CODE, code.from, code.to, list->code_rule) == LIST_MORE) {
		list->end--;
		w->runtimes.placed++;
	}
}

INLINE void count_for(u32 runtime, enum runtime_counter counter)
{
	count(COUNTERS + runtime * RUNTIME_COUNTERS + counter);
}

/* Ends LIST_FRAMES. Without this call, the stack says that it lacks the runtime's frames. */
INLINE int end_list(struct walk *w, enum listing listing)
{
	if (frame_list(w, w->step.runtime)->groups) {
		w->cut = 0;
		w->limit = w->reach;
	}
	match_groups(w, w->step.runtime);
	count_for(w->step.runtime, listing == LIST_EMPTY ? EMPTY_LISTS : LISTS);
	if (listing == LIST_WHOLE || listing == LIST_EMPTY)
		w->runtimes.broken &= ~(1 << w->step.runtime);
	else
		count_for(w->step.runtime, BROKEN_LISTS);
	return 0;
}
