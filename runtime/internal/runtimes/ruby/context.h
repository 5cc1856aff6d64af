/* Finding the execution context of the fiber that a thread runs, and the collector's era. */
#pragma once

#include "vm.h"

#include ARCH_HEADER(tls.h)

#define REMEMBERED_THREADS 4096
#define THREAD_VM 32
#define COLLECTOR_MODE 3
#define COLLECTOR_MARKS 1

/* The start of rb_execution_context_t, and its member machine. */
struct context {
	u64 stack, stack_words, frame;
};

struct machine_stack {
	u64 start, end, max_size;
};

/* Written without a lock: an entry torn by two writers fails its check. */
struct remembered_thread {
	u64 check;
	struct landmarks landmarks;
};

ARRAY(sonde_ruby_threads, struct remembered_thread, REMEMBERED_THREADS);

/* Does what __tls_get_addr does with the address of a module's number and an offset. */
INLINE u64 search_vector(const struct build *b, u64 thread_pointer, u64 index)
{
	u64 module_and_offset[2];

	bpf_probe_read_user(module_and_offset, sizeof(module_and_offset), (void *)index);
	return user_word(user_word(thread_vector(b, thread_pointer)) + module_and_offset[0] * b->vector_entry_size) + module_and_offset[1];
}

/*
 * Returns what the slot counts from. A library has an index, or a word with an offset from the thread pointer.
 * If it was opened too late for that, the word leads to an index. A program has neither.
 */
INLINE u64 thread_local_block(const struct build *b, u64 thread_pointer, u64 bias)
{
	s64 offset = b->tls_index ? bias + b->tls_index : b->tls_offset ? user_word(bias + b->tls_offset) : 0;

	return is_index(offset) ? search_vector(b, thread_pointer, offset) : thread_pointer + offset;
}

INLINE u64 check_of(struct landmarks *landmarks)
{
	return mix(mix(landmarks->slot, landmarks->vm), landmarks->objspace);
}

/* Sets r->landmarks, which take seven reads to find. */
INLINE bool find_landmarks(struct walk *w, struct ruby_walk *r)
{
	const struct build *b = &r->build;
	struct landmarks *landmarks = &r->landmarks;
	u64 pointer = w->step.thread_pointer, key = code_key(w, pointer, w->step.bias);
	struct remembered_thread *remembered = element(&sonde_ruby_threads, key % REMEMBERED_THREADS);

	if (!remembered || (THREAD_POINTER_LAGS && !pointer))
		return false;
	*landmarks = remembered->landmarks;
	if ((READ_ONCE(remembered->check) ^ check_of(landmarks)) == key)
		return true;
	landmarks->slot = thread_local_block(b, pointer, w->step.bias) + b->context_slot;
	landmarks->vm = user_word(user_word(user_word(landmarks->slot) + b->context_thread) + THREAD_VM);
	landmarks->objspace = b->vm_objspace ? user_word(landmarks->vm + b->vm_objspace) : 0;
	/* A later thread may have the same pointer. */
	if (landmarks->objspace && is_static_thread_local(pointer, landmarks->slot))
		*remembered = (struct remembered_thread){key ^ check_of(landmarks), *landmarks};
	return true;
}

/*
 * Most such threads are not Ruby's. But one of a ractor gives up its context before it leaves its stack.
 * So this lists a frame that has no place, which marks the stack if that goes through the interpreter.
 */
INLINE enum listing lacks_context(struct walk *w)
{
	if (!stands_in_generated_code(w))
		list_anchored(w, 0, 0, 0);
	return LIST_EMPTY;
}

/* Returns LIST_MORE if the thread has frames. */
GLOBAL int enter_context(u32 slot)
{
	RUBY_WALK(slot, LIST_BROKEN);
	const struct build *b = &r->build;
	struct context *context = (struct context *)r->values;

	if (!find_landmarks(w, r))
		return LIST_BROKEN;
	if (bpf_probe_read_user(r->values, MAX_CONTEXT_BYTES, (void *)user_word(r->landmarks.slot)) || !context->stack || !context->frame)
		return lacks_context(w);
	r->stack_start = context->stack;
	/* The outermost frame is a dummy. */
	r->stack_end = context->stack + 8 * context->stack_words - b->frame_size;
	r->innermost = r->cursor = context->frame;
	if (context->frame == r->stack_end)
		return LIST_EMPTY;
	if (!holds((struct range){r->stack_start, r->stack_end}, context->frame) || (r->stack_end - context->frame) % b->frame_size)
		return LIST_BROKEN;

	struct machine_stack *machine = WITHIN(struct machine_stack, r->values, b->context_machine_stack);

	/* A switch of fibers does not change the context and the native stack at once. */
	return !machine || machine->start - w->sp > machine->max_size ? LIST_BROKEN : LIST_MORE;
}

INLINE u64 find_era(struct walk *w, struct ruby_walk *r)
{
	u64 objspace = r->landmarks.objspace;

	if (!objspace)
		return 0;

	/* A collection is counted as it starts. The mode comes first, so that one that starts meanwhile is not taken for an earlier one. */
	bool marks = (user_word(objspace + r->build.objspace_mode) & COLLECTOR_MODE) == COLLECTOR_MARKS;

	return code_key(w, user_word(objspace + r->build.objspace_count) - marks, 1);
}
