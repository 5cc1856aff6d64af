/*
 * Putting the frames that runtimes have listed among the native ones: see runtime.h.
 * runtime/internal/stacks/placing.go does the same for a snapshot.
 *
 * Groups are matched with the interpreter's native frames from the outermost, but the walk starts
 * at the innermost. So it assumes that there are as many of each. In the rare case that there are
 * not, it is repeated with the difference. For ustack(N) it must first go on to the outermost frame
 * too, and is then repeated with the limit.
 */
#pragma once

#include "steps.h"

#include ARCH_HEADER(frame.h)

#define ENTRIES_PER_CALL 16
#define FRAME_ENTRIES (1 << ENTRY_ANCHORED | 1 << ENTRY_GROUPED | 1 << ENTRY_IN_SEGMENT)
#define MAX_CALLED_FRAME 256

/* It means nothing at the end of the list. */
INLINE struct frame *next_entry(struct walk *w, struct frame_list *list)
{
	u64 next = list->next;

	OPAQUE(next);
	return &w->listed[next % MAX_DEPTH];
}

/* Returns whether a list's next entry comes before the next native frame. */
INLINE bool entry_is_due(struct walk *w, struct frame_list *list)
{
	struct frame *entry = next_entry(w, list);

	if (list->next >= list->end)
		return false;
	if (entry->exact == ENTRY_ANCHORED)
		return holds(w->interpreter_frame, entry->address);
	return entry->exact == ENTRY_GROUPED || entry->exact == ENTRY_GROUP_END ? list->due > 0 : w->runtimes.in_segment;
}

INLINE void pass_entries(struct walk *w, struct frame_list *list, u64 count)
{
	list->next += count;
	w->runtimes.placed += count;
}

/* Places the next frame, and those after it that belong to the same native frame. */
INLINE enum outcome take_frames(struct walk *w, struct frame_list *list)
{
	struct frame *first = next_entry(w, list);
	u64 next = list->next, depth = w->header.depth, hash = w->hash;

	if (depth >= w->limit)
		return TOO_DEEP;
#pragma nounroll
	for (int i = 0; i < ENTRIES_PER_CALL; i++) {
		OPAQUE(next);
		OPAQUE(depth);

		struct frame *entry = &w->listed[next % MAX_DEPTH];
		/* One branch for all, since the verifier follows each. */
		u64 ends = (entry->exact ^ first->exact) | (entry->address ^ first->address) | (list->end - 1 - next) >> 63 | (w->limit - 1 - depth) >> 63;

		OPAQUE(ends);
		if (ends)
			break;
		w->frames[depth % MAX_DEPTH] = *entry;
		hash = mix(hash, entry->file + (s32)entry->offset);
		next++, depth++;
	}
	pass_entries(w, list, next - list->next);
	w->header.depth = depth;
	w->hash = hash;
	return w->header.depth == w->cut ? CUT : WALKING;
}

/* Takes the next entry if it ends a group or a segment. */
INLINE void take_end(struct walk *w, struct frame_list *list)
{
	struct frame *entry = next_entry(w, list);

	if (list->next >= list->end)
		return;
	if (entry->exact == ENTRY_GROUP_END && list->due > 0) {
		if (!--list->due && w->interpreter_frame.to <= entry->address)
			w->runtimes.broken |= 1 << entry->runtime % MAX_RUNTIMES;
	} else if (entry->exact == ENTRY_SEGMENT_END && w->runtimes.in_segment) {
		w->pc = entry->file;
		w->sp = entry->address;
		w->fp = w->resume_fp;
		w->exact = w->runtimes.in_segment = false;
	} else {
		return;
	}
	pass_entries(w, list, 1);
}

INLINE enum outcome lacks_frames(struct walk *w, u32 runtime)
{
	w->header.runtime = runtime;
	count_for(runtime, STACKS_LACKING);
	return FRAMES_MISSING;
}

/* Moves on in the list of w->runtimes.placing, and clears that once no more is due. */
GLOBAL int place_entries(u32 slot)
{
	WALK(slot, NO_SCRATCH);
	u32 runtime = w->runtimes.placing;
	struct frame_list *list = frame_list(w, runtime);

	if (entry_is_due(w, list) && FRAME_ENTRIES >> next_entry(w, list)->exact & 1) {
		enum outcome outcome = take_frames(w, list);

		if (outcome != WALKING)
			return outcome;
	}
	take_end(w, list);
	if (entry_is_due(w, list)) {
		w->mapping.size = 0; /* Only a walk into another mapping comes back here. */
		return WALKING;
	}
	w->runtimes.placing = 0;
	w->runtimes.finished |= (list->next >= list->end && !list->groups) << runtime;
	return w->runtimes.in_segment ? lacks_frames(w, runtime) : WALKING;
}

/* Follows the step out of a native frame of an interpreter, which w->mapping still holds. */
INLINE enum outcome pass_interpreter_frame(u32 slot, struct walk *w, u32 runtime, struct range frame)
{
	bool asked = w->runtimes.asked >> runtime & 1;

	if (!asked && !enter_runtime_file(slot, runtime))
		return WALKING;

	enum outcome outcome = asked ? WALKING : ask_for_list(w, runtime, WALKING);
	struct frame_list *list = frame_list(w, runtime);

	w->interpreter_frame = frame;
	list->loops++;
	match_groups(w, runtime);
	list->due++;
	if (asked && !entry_is_due(w, list))
		return WALKING;
	w->runtimes.placing = runtime;
	return asked ? place_entries(slot) : outcome;
}

/* For code that a list's last rule holds. Its exceptions are the entries before that. */
GLOBAL u32 find_code_rule(u32 slot, u32 runtime)
{
	WALK(slot, RULE_ASK);
	struct frame_list *list = frame_list(w, runtime);

#pragma nounroll
	for (u32 i = 0; i < MAX_CODE_EXCEPTIONS; i++) {
		u64 index = list->first - 2 - i;

		OPAQUE(index);
		if (index >= MAX_DEPTH)
			break;

		struct frame *entry = &w->listed[index];

		if (entry->exact != ENTRY_CODE_RULE || entry->runtime != runtime)
			break;
		if (holds((struct range){entry->address, entry->file}, w->pc - 1 + w->exact))
			return entry->offset;
	}
	return list->code_rule;
}

/* For list_called_code. Returns WALKING if the frame has no such end, and IN_SEGMENT once it has been left. */
GLOBAL int leave_called_code(u32 slot, u32 runtime)
{
	WALK(slot, NO_SCRATCH);
	struct frame_list *list = frame_list(w, runtime);
	u64 least = w->exact ? RETURN_ADDRESS_BYTES : 8 * RULE_RUNTIME_N(list->code_rule), saved_fp = RULE_SAVED_BP(list->code_rule);
	u64 cfa = (w->sp + least + CFA_ALIGNMENT - 1) & -CFA_ALIGNMENT, caller;

#pragma nounroll
	for (int i = 0;; i++, cfa += CFA_ALIGNMENT) {
		if (i == MAX_CALLED_FRAME / CFA_ALIGNMENT || !read_stack(slot, w, cfa - RETURN_ADDRESS_BYTES, &caller))
			return WALKING;
		if (holds(list->callers, caller) && follows_call(caller))
			break;
	}
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	append_frame(w, (struct frame){.exact = ENTRY_CALLED_CODE, .runtime = runtime}, 0);
	if (w->header.depth == w->cut)
		return CUT;
	return leave_frame(slot, w, cfa, saved_fp <= cfa - w->sp ? saved_fp : 0) == WALKING ? IN_SEGMENT : UNREADABLE;
}

/*
 * For code that may be a runtime's own: generated code, or with the rule RULE_OWNED.
 * Returns WALKING if the frame is a native one after all, with w->rule to leave it by.
 */
GLOBAL int enter_runtime_code(u32 slot, u32 owner)
{
	WALK(slot, NO_SCRATCH);
	u32 runtime = owner ?: w->runtimes.compiler;

	w->rule = RULE_FRAME_POINTER;
	if (!runtime)
		return SEEKS_COMPILER;
	if (!(w->runtimes.asked >> runtime & 1))
		return enter_runtime_file(slot, runtime) ? ask_for_list(w, runtime, WALKING) : WALKING;

	struct frame_list *list = frame_list(w, runtime);
	struct frame *entry = next_entry(w, list);

	if (list->next < list->end && entry->exact == ENTRY_SEGMENT && w->sp - entry->address < entry->offset) {
		w->resume_fp = entry->file;
		w->runtimes.in_segment = true;
		w->runtimes.placing = runtime;
		pass_entries(w, list, 1);

		enum outcome outcome = place_entries(slot);

		return outcome == WALKING ? IN_SEGMENT : outcome;
	}
	if (list->next >= list->end && w->runtimes.partial >> runtime & 1)
		return SEEKS_COMPILER;
	if (!holds(list->code, w->pc - 1 + w->exact))
		return WALKING;
	if (RULE_KIND(list->code_rule) == RULE_OWNED)
		return leave_called_code(slot, runtime);
	w->rule = find_code_rule(slot, runtime);
	return WALKING;
}

/* Sets a list back to its start, with the groups that it has too many due at once. */
GLOBAL int rewind_list(u32 slot, u32 runtime, int aligns)
{
	WALK(slot, 0);
	struct frame_list *list = frame_list(w, runtime);

	if (!(w->runtimes.asked >> runtime & 1))
		return 0;
	w->runtimes.placed -= list->next - list->first;
	list->next = list->first;
	list->due = aligns ? list->groups - list->loops : 0;
	list->loops = 0;
	if (list->due && list->doubts & (list->due < 0 ? GROUP_DOUBTFUL : GROUP_MAY_BE_IDLE)) {
		w->runtimes.broken |= 1 << runtime;
	} else if (list->due > 0 && list->idle) {
		list->due--;
		list->next += list->idle;
		w->runtimes.placed += list->idle;
	}
	return 0;
}

GLOBAL int has_frames_left(u32 slot, u32 runtime)
{
	WALK(slot, false);
	struct frame_list *list = frame_list(w, runtime);

	return w->runtimes.asked >> runtime & 1 && (list->next < list->end || w->runtimes.broken >> runtime & 1);
}

/* Takes the walk back to the innermost frame, and to the limit that it started with. */
GLOBAL int repeat_walk(u32 slot, int aligns)
{
	WALK(slot, NO_SCRATCH);

#pragma nounroll
	for (u32 runtime = 1; runtime < MAX_RUNTIMES; runtime++)
		rewind_list(slot, runtime, aligns);
	w->runtimes.repeated = w->exact = true;
	w->pc = w->registers.pc;
	w->sp = w->registers.sp;
	w->fp = w->registers.fp;
	w->lr = link_register(&w->registers);
	w->hash = w->first_hash;
	w->interpreter_frame = (struct range){};
	w->header.depth = w->mapping.size = w->runtimes.finished = w->runtimes.placing = w->runtimes.reentered = w->runtimes.in_segment = 0;
	w->cut = w->header.limit;
	w->limit = w->header.limit ?: w->limit;
	return ask_for_step(w, 0, LIST_FRAMES, WALKING);
}

/* A listed frame that is left has found no place. */
GLOBAL int end_lists(u32 slot)
{
	WALK(slot, NO_SCRATCH);

	if (!w->runtimes.broken && !w->runtimes.repeated && w->runtimes.misplaced)
		return repeat_walk(slot, true);
	if (!w->runtimes.broken && w->runtimes.placed == w->runtimes.listed)
		return WHOLE;

	u32 runtime = 1;

#pragma nounroll
	while (runtime < MAX_RUNTIMES - 1 && !has_frames_left(slot, runtime))
		runtime++;
	return lacks_frames(w, runtime);
}

/* For a walk that has reached the outermost native frame. */
INLINE enum outcome end_walk(u32 slot, struct walk *w)
{
	return w->runtimes.asked ? end_lists(slot) : WHOLE;
}

/* For ustack(N) through a runtime, once the kernel's walk has ended. */
GLOBAL int end_limited_walk(u32 slot, enum outcome outcome)
{
	WALK(slot, NO_SCRATCH);

	if (!w->cut && w->header.depth >= w->header.limit) {
		w->runtimes.broken |= (outcome == FRAMES_MISSING) << w->header.runtime % MAX_RUNTIMES;
		return repeat_walk(slot, false);
	}
	if (outcome != CUT || !w->runtimes.broken)
		return outcome;

	u32 runtime = 1;

#pragma nounroll
	while (runtime < MAX_RUNTIMES - 1 && !(w->runtimes.broken >> runtime & 1))
		runtime++;
	return lacks_frames(w, runtime);
}
