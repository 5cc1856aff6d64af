/*
 * CPython's frames, among the native ones. usym/python describes each build.
 *
 * A thread's state leads to a chain of Python frames. The chain falls into groups, one for each
 * native call of the evaluation loop, and each such call keeps a structure on the C stack that
 * the chain also leads to: the group's anchor. So a group belongs to the native frame that
 * holds its anchor, whatever the compiler has made of the loop and whichever part of it runs.
 *
 *	3.10        a group ends with the one frame that the loop runs; anchors are the chain of CFrames
 *	3.11, 3.12  each _PyCFrame names its group's first frame
 *	3.13, 3.14  a group ends with a frame that the C stack owns: the anchor, found by looking ahead
 *
 * To throw an exception into a generator, the interpreter links in those that wait for it. They
 * have no call of the loop, and join the group of the code that throws.
 *
 * The rules of an interpreter's file are of special kinds, so other code pays nothing. A snapshot
 * carries the whole chain with its anchors, and user space puts the groups in their places.
 *
 * A frame is a hash of its code object's content and the index of an instruction. The name, file
 * and line table behind a hash are sent once, so neither an exit nor a reused address matters.
 */
#pragma once

#include "mapping.h"
#include "store.h"

#define PYTHON_CACHE_ENTRIES 4096
#define SEARCH_STEPS 32
#define SEARCH_CALLS 64
#define MAX_TEXT_CHUNKS 16

/* What every version has in common. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define TYPE_BASIC_SIZE 32
#define BYTES_DATA 32
#define STRING_STATE 32
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_COMPACT 0x20
#define STRING_ASCII 0x40
#define THREAD_PREVIOUS 0
#define THREAD_NEXT 8
#define THREAD_INTERPRETER 16
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_C 3 /* and above */
#define FRAME_EXECUTING 0
#define REFERENCE_TAGS 3ULL

/* By the key of the interpreter's file. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(struct python_build));
} sonde_pythons SEC(".maps");

/*
 * Guesses, each checked before use: a thread's state by its thread, and an address in the
 * interpreter's code by its process. User space writes the latter too. A lost guess of the first
 * kind costs a search, but one of the second costs a snapshot its frames, so they are kept apart.
 */
ARRAY(sonde_python_threads, u64, PYTHON_CACHE_ENTRIES);
ARRAY(sonde_python_hints, u64, PYTHON_CACHE_ENTRIES);

/* A process's key is where its first stack starts, which is random and which a fork inherits. */
INLINE u64 *interpreter_hint(struct walk *w)
{
	return element(&sonde_python_hints, MEMBER(w->mm, mm_start_stack) / 16 % PYTHON_CACHE_ENTRIES);
}

#define FIELD(type, object, offset) (*(type *)&(object)[offset])

INLINE bool read_object(struct python_walk *p, u64 address, u8 size)
{
	return !bpf_probe_read_user(p->object, size, (void *)address);
}

/* Returns whether w->mapping is an interpreter's code. */
GLOBAL int enter_interpreter(u32 slot)
{
	WALK(slot, false);
	struct python_build *build = bpf_map_lookup_elem(&sonde_pythons, &w->mapping.file);

	if (!build)
		return false;
	w->python.build = *build;
	w->python.interpreters = w->mapping.bias + build->interpreters;

	u64 *hint = interpreter_hint(w);

	if (hint && *hint != w->mapping.start)
		*hint = w->mapping.start;
	return true;
}

/* Starts the chain if the state is the current thread's, and has frames. Whether it holds the GIL does not matter. */
INLINE bool enter_thread(struct python_walk *p, u64 thread)
{
	const struct python_build *b = &p->build;

	if (user_word(thread + b->thread_id) != p->self)
		return false;
	p->cframe = b->thread_cframe ? user_word(thread + b->thread_cframe) : 0;
	p->frame = user_word(b->thread_frame ? thread + b->thread_frame : p->cframe + b->cframe_frame);
	p->next_group = b->thread_frame ? 0 : p->frame;
	return p->frame;
}

/* Tells a state from the remains of one. */
INLINE bool is_listed(struct python_walk *p, u64 thread)
{
	u64 previous = user_word(thread + THREAD_PREVIOUS);

	return thread == user_word(previous ? previous + THREAD_NEXT
					    : user_word(thread + THREAD_INTERPRETER) + p->build.interpreter_threads);
}

enum search { SEARCH_FAILED, SEARCH_FOUND, SEARCH_ON };

GLOBAL int search_threads(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = &w->python;

	if (!p->cursor) {
		if (!p->next_interpreter)
			return SEARCH_FAILED;
		p->cursor = user_word(p->next_interpreter + p->build.interpreter_threads);
		p->next_interpreter = user_word(p->next_interpreter + p->build.interpreter_next);
	}
#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS && p->cursor && user_word(p->cursor + p->build.thread_id) != p->self; i++)
		p->cursor = user_word(p->cursor + THREAD_NEXT);
	if (!p->cursor)
		return SEARCH_ON;
	if (enter_thread(p, p->cursor))
		return SEARCH_FOUND;
	p->cursor = user_word(p->cursor + THREAD_NEXT);
	return SEARCH_ON;
}

INLINE void lose_python(struct python_walk *p)
{
	p->phase = PYTHON_BROKEN;
	count(PYTHON_LOST);
}

/* A thread's id is pthread_self(), which is its thread pointer whatever the C library. */
GLOBAL int start_python(u32 slot)
{
	WALK(slot, 0);
	struct python_walk *p = &w->python;

	p->phase = PYTHON_DONE;
	p->code_type = p->last_code = p->last_file = 0;
	p->self = MEMBER(w->task, task_fsbase);

	u64 *hint = element(&sonde_python_threads, mix(mix(w->space, 0), p->self) % PYTHON_CACHE_ENTRIES);

	if (!hint)
		return 0;
	p->cursor = READ_ONCE(*hint);

	enum search search = enter_thread(p, p->cursor) && is_listed(p, p->cursor) ? SEARCH_FOUND : SEARCH_ON;

	if (search == SEARCH_ON) {
		p->cursor = 0;
		p->next_interpreter = user_word(p->interpreters);
#pragma nounroll
		for (int i = 0; i < SEARCH_CALLS && search == SEARCH_ON; i++)
			search = search_threads(slot);
		*hint = p->cursor;
	}
	if (search == SEARCH_FOUND)
		p->phase = PYTHON_BETWEEN;
	if (search == SEARCH_ON)
		lose_python(p);
	return 0;
}

GLOBAL int search_anchor(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = &w->python;

#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS; i++) {
		if (!read_object(p, p->anchor, p->build.frame_size))
			return SEARCH_FAILED;
		if (p->object[p->build.frame_owner] >= OWNED_BY_C)
			return SEARCH_FOUND;
		p->anchor = FIELD(u64, p->object, p->build.frame_previous);
	}
	return SEARCH_ON;
}

/* Finds the next group's anchor. */
GLOBAL int start_group(u32 slot)
{
	WALK(slot, 0);
	struct python_walk *p = &w->python;

	p->phase = p->frame ? PYTHON_WAITING : PYTHON_DONE;
	if (!p->frame)
		return 0;
	if (p->build.thread_cframe) {
		p->anchor = p->cframe;
		p->cframe = user_word(p->anchor + p->build.cframe_previous);
		if (!p->build.thread_frame) {
			p->frame = p->next_group;
			p->next_group = user_word(p->cframe + p->build.cframe_frame);
		}
		return 0;
	}

	enum search search = SEARCH_ON;

	p->anchor = p->frame;
#pragma nounroll
	for (int i = 0; i < SEARCH_CALLS && search == SEARCH_ON; i++)
		search = search_anchor(slot);
	if (search != SEARCH_FOUND)
		lose_python(p);
	return 0;
}

/* Notes where a string or a line table keeps its bytes, and returns a hash of their number and the first 184 or more. */
GLOBAL u64 hash_text(u32 slot, u64 object, enum text_part part)
{
	WALK(slot, 0);
	struct python_walk *p = &w->python;
	u64 rest = PAGE_SIZE - object % PAGE_SIZE, at = BYTES_DATA, width = 1;

	OPAQUE(rest);
	/* A read that fails leaves zeros. */
	if (bpf_probe_read_user(p->text, sizeof(p->text), (void *)object) && rest < sizeof(p->text))
		bpf_probe_read_user(p->text, rest, (void *)object);
	if (part != TEXT_LINES) {
		u8 state = p->text[STRING_STATE];

		width = state & STRING_COMPACT ? STRING_WIDTH(state) : 0;
		at = state & STRING_ASCII ? p->build.ascii_size : p->build.unicode_size;
	}

	struct python_text *text = &p->texts[part % 4];

	*text = (struct python_text){object + at, FIELD(u64, p->text, OBJECT_LENGTH) * width, width};
	/* Through memory, so that the verifier has one state for the loop. */
	p->text_at = at;
	at = READ_ONCE(p->text_at);
	rest = READ_ONCE(text->size);

	u64 hash = mix(width, rest);

#pragma nounroll
	for (u64 i = 0; i < sizeof(p->text) && rest >= 8 && at < sizeof(p->text); i += 8, at += 8, rest -= 8) {
		OPAQUE(at);
		hash = mix(hash, FIELD(u64, p->text, at & (sizeof(p->text) - 8)));
	}
	if (rest - 1 < 7 && at < sizeof(p->text)) {
		OPAQUE(at);
		hash = mix(hash, FIELD(u64, p->text, at & (sizeof(p->text) - 8)) << (64 - 8 * rest));
	}
	return hash;
}

/* Returns false if the buffer is full. What cannot be read is left out. */
GLOBAL int send_text(u32 slot, u64 code, enum text_part part)
{
	WALK(slot, false);
	struct python_walk *p = &w->python;
	struct python_text *text = &p->texts[part % 4];

	w->window_size = 0;
#pragma nounroll
	for (u32 chunk = 0; chunk < MAX_TEXT_CHUNKS; chunk++) {
		u64 size = text->size - chunk * PAGE_SIZE;

		OPAQUE(size);
		if (size > PAGE_SIZE)
			size = PAGE_SIZE;
		if (bpf_probe_read_user(w->window, size, (void *)text->address + chunk * PAGE_SIZE))
			break;
		w->text = (struct text_header){
			.kind = PYTHON_TEXT, .part = part, .width = text->width, .minor = p->build.minor, .code = code,
			.first_line = FIELD(u32, p->object, p->build.code_first_line), .offset = chunk * PAGE_SIZE,
		};
		if (bpf_ringbuf_output(&sonde_stacks, &w->text, sizeof(w->text) + size, BPF_RB_NO_WAKEUP))
			return false;
		if (text->size <= (chunk + 1) * PAGE_SIZE)
			break;
	}
	return true;
}

/* Returns the identity of the code object in p->object, or 0 if user space cannot be told of it. */
INLINE u64 identify_code(u32 slot, struct python_walk *p)
{
	const struct python_build *b = &p->build;
	u64 file = FIELD(u64, p->object, b->code_file);

	if (file != p->last_file)
		p->last_file_hash = hash_text(slot, file, TEXT_FILE);
	p->last_file = file;

	u64 code = mix(settings.seed + b->minor, FIELD(u32, p->object, b->code_first_line));

	code = mix(code, p->last_file_hash);
	code = mix(code, hash_text(slot, FIELD(u64, p->object, b->code_name), TEXT_NAME));
	code = mix(code, hash_text(slot, FIELD(u64, p->object, b->code_lines), TEXT_LINES));

	u64 *bucket = sent_bucket(code), mark = code ^ exchange.epoch;

	if (!bucket || was_sent(bucket, mark))
		return code;
	if (!send_text(slot, code, TEXT_NAME) || !send_text(slot, code, TEXT_FILE) || !send_text(slot, code, TEXT_LINES))
		return 0;
	note_sent(bucket, mark);
	return code;
}

/* The interpreter links a frame in while the chain is read, so what it leads to may be anything. */
INLINE bool read_code(struct python_walk *p, u64 code)
{
	if (!read_object(p, code, p->build.code_size))
		return false;

	u64 type = FIELD(u64, p->object, OBJECT_TYPE);

	if (type != p->code_type && user_word(type + TYPE_BASIC_SIZE) != p->build.code_size)
		return false;
	p->code_type = type;
	return true;
}

/* For 3.10, whose loop keeps the number of a frame's values to itself, except while it calls a tracer. */
INLINE bool is_only_linked_in(struct python_walk *p)
{
	const struct python_build *b = &p->build;

	return FIELD(s32, p->object, b->frame_values) > 0 && !FIELD(s32, p->object, b->frame_traced_line) &&
	       p->object[b->frame_state] == FRAME_EXECUTING;
}

/* Moves past one frame of the present group, and adds it if a traceback would show it. */
GLOBAL int take_python_frame(u32 slot)
{
	WALK(slot, NO_SCRATCH);
	struct python_walk *p = &w->python;
	const struct python_build *b = &p->build;

	if (!read_object(p, p->frame, b->frame_size)) {
		lose_python(p);
		return WALKING;
	}

	u64 code = FIELD(u64, p->object, b->frame_code) & ~REFERENCE_TAGS;
	/* An index in 3.10, which has no owners. Later a pointer. */
	s64 instruction = FIELD(s32, p->object, b->frame_instruction);
	u8 owner = b->frame_owner ? p->object[b->frame_owner] : OWNED_BY_GENERATOR;

	p->frame = FIELD(u64, p->object, b->frame_previous);
	if (owner >= OWNED_BY_C || p->frame == p->next_group || (!b->frame_owner && !is_only_linked_in(p)))
		p->phase = PYTHON_BETWEEN;
	if (owner >= OWNED_BY_C)
		return WALKING;
	if (b->frame_owner)
		instruction = (s32)(instruction - code - b->code_size) >> 1;
	if (code != p->last_code) {
		if (!read_code(p, code)) {
			lose_python(p);
			return WALKING;
		}
		p->last_code = code;
		p->first_traceable = FIELD(s32, p->object, b->code_first_traceable);
		p->code = identify_code(slot, p);
	}
	if (owner != OWNED_BY_GENERATOR && instruction < p->first_traceable)
		return WALKING;
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	append_frame(w, (struct frame){p->anchor, p->code, instruction, FRAME_PYTHON}, p->code + instruction);
	return w->header.depth == w->header.limit ? CUT : WALKING;
}

/* Called for a native frame of the interpreter, from sp to cfa. If a group belongs there, the next steps take it. */
INLINE void pass_interpreter_frame(u32 slot, struct walk *w, u64 sp, u64 cfa)
{
	struct python_walk *p = &w->python;

	if (p->phase == PYTHON_UNSEEN && enter_interpreter(slot)) {
		start_python(slot);
		count(p->phase == PYTHON_DONE ? PYTHON_IDLE : PYTHON_WALKS);
	}
	if (p->phase == PYTHON_BETWEEN)
		start_group(slot);
	if (p->phase == PYTHON_WAITING && p->anchor - sp < cfa - sp) {
		p->phase = PYTHON_DUE;
		/* Only a step into another mapping looks at the phase. */
		w->mapping.size = 0;
	}
}

/* For a walk that has reached the outermost native frame. A group that still waits has found no place. */
INLINE enum outcome end_of_python(struct walk *w)
{
	return w->python.phase == PYTHON_WAITING || w->python.phase == PYTHON_BROKEN ? PYTHON_MISSING : WHOLE;
}

GLOBAL int list_some_python_frames(u32 slot)
{
	WALK(slot, false);

#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS; i++) {
		if (w->python.phase == PYTHON_BETWEEN)
			start_group(slot);
		if (w->python.phase >= PYTHON_DONE || take_python_frame(slot) == TOO_DEEP)
			return false;
	}
	return true;
}

INLINE bool is_interpreter(u32 slot, u64 address)
{
	return address && find_mapping(slot, address) == MAPPED && enter_interpreter(slot);
}

/* The walk may have stopped in the interpreter for lack of rules, or that may be the program itself. */
INLINE bool find_interpreter(u32 slot, struct walk *w)
{
	if ((w->mapping.size && enter_interpreter(slot)) || is_interpreter(slot, MEMBER(w->mm, mm_start_code)))
		return true;

	u64 *hint = interpreter_hint(w);

	return hint && is_interpreter(slot, *hint);
}

/* For a snapshot: appends the whole chain to the frames, although the walk may not have reached the interpreter. */
INLINE void list_python_frames(u32 slot, struct walk *w)
{
	u32 depth = w->header.depth;
	bool unseen = w->python.phase == PYTHON_UNSEEN;

	w->start.in_python = w->start.python_frames = w->start.python_lost = 0;
	if (!settings.have_types || !exchange.have_python || (unseen && !find_interpreter(slot, w)))
		return;
	w->start.in_python = true;
	start_python(slot);
	if (unseen)
		count(w->python.phase == PYTHON_DONE ? PYTHON_IDLE : PYTHON_WALKS);
	w->limit = depth + w->limit < MAX_DEPTH ? depth + w->limit : MAX_DEPTH;
#pragma nounroll
	for (int i = 0; i < 2 * MAX_DEPTH / SEARCH_STEPS && list_some_python_frames(slot); i++)
		;
	w->start.python_frames = w->header.depth - depth;
	w->start.python_lost = w->python.phase == PYTHON_BROKEN;
}
