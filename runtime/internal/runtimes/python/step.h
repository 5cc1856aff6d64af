/*
 * CPython's step, which lists a thread's Python frames. layout.go describes each build.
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
 * A frame is a hash of its code object's content and the index of an instruction. The name, file
 * and line table behind a hash are sent once, so neither an exit nor a reused address matters.
 */
#include "names.h"

#define THREAD_HINTS 4096
#define SEARCH_STEPS 32
#define SEARCH_CALLS 64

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

/* Layout in layout.go describes the members. */
struct build {
	u64 interpreters; /* where the head of their list is, as an offset from the code's bias */
	u16 interpreter_next, interpreter_threads;
	u8 minor;
	u8 thread_id, thread_cframe, thread_frame;
	u8 cframe_previous, cframe_frame;
	u8 frame_size, frame_previous, frame_code, frame_instruction, frame_owner;
	u8 frame_values, frame_traced_line, frame_state;
	u8 code_size, code_name, code_file, code_lines, code_first_line, code_first_traceable;
	u8 ascii_size, unicode_size;
};

enum text_part { TEXT_NAME, TEXT_FILE, TEXT_LINES, TEXT_HEADER };

struct text_header {
	s32 first_line;
	u8 minor;
	u8 name_width, file_width; /* of a character */
};

const struct build *python_build SEC(".data.types");
const struct text_header *python_text_header SEC(".data.types");

struct python_text {
	u64 address, size, width;
};

struct python_walk {
	struct build build;
	bool in_group;
	s32 first_traceable;
	u64 next_interpreter, cursor, self;
	u64 frame, cframe, anchor, next_group;
	u64 code_type, last_code, code, last_file, last_file_hash, text_at;
	struct python_text texts[4];
	u8 object[256 + sizeof(u64)];
	u8 text[256];
};

/* Guesses of each thread's state, which are checked before use. */
ARRAY(sonde_python_threads, u64, THREAD_HINTS);

#define FIELD(type, object, offset) (*(type *)&(object)[offset])

INLINE bool read_object(struct python_walk *p, u64 address, u8 size)
{
	return !bpf_probe_read_user(p->object, size, (void *)address);
}

/* Starts the chain if the state is the current thread's, and has frames. Whether it holds the GIL does not matter. */
INLINE bool enter_thread(struct python_walk *p, u64 thread)
{
	const struct build *b = &p->build;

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
	struct python_walk *p = TEMPORARY(struct python_walk, w);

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

/* A thread's id is pthread_self(), which is its thread pointer whatever the C library. */
GLOBAL int find_thread(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = TEMPORARY(struct python_walk, w);

	p->self = w->step.thread_pointer;

	u64 *hint = element(&sonde_python_threads, mix(mix(w->space, 0), p->self) % THREAD_HINTS);

	if (!hint)
		return SEARCH_FAILED;
	p->cursor = READ_ONCE(*hint);
	if (enter_thread(p, p->cursor) && is_listed(p, p->cursor))
		return SEARCH_FOUND;

	enum search search = SEARCH_ON;

	p->cursor = 0;
	p->next_interpreter = user_word(w->step.bias + p->build.interpreters);
#pragma nounroll
	for (int i = 0; i < SEARCH_CALLS && search == SEARCH_ON; i++)
		search = search_threads(slot);
	*hint = p->cursor;
	return search;
}

GLOBAL int search_anchor(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = TEMPORARY(struct python_walk, w);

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

/* Returns whether it has found the next group's anchor. */
GLOBAL int start_group(u32 slot)
{
	WALK(slot, false);
	struct python_walk *p = TEMPORARY(struct python_walk, w);

	p->in_group = true;
	if (p->build.thread_cframe) {
		p->anchor = p->cframe;
		p->cframe = user_word(p->anchor + p->build.cframe_previous);
		if (!p->build.thread_frame) {
			p->frame = p->next_group;
			p->next_group = user_word(p->cframe + p->build.cframe_frame);
		}
		return true;
	}

	enum search search = SEARCH_ON;

	p->anchor = p->frame;
#pragma nounroll
	for (int i = 0; i < SEARCH_CALLS && search == SEARCH_ON; i++)
		search = search_anchor(slot);
	return search == SEARCH_FOUND;
}

/* Notes where a string or a line table keeps its bytes, and returns a hash of their number and the first 184 or more. */
GLOBAL u64 hash_text(u32 slot, u64 object, enum text_part part)
{
	WALK(slot, 0);
	struct python_walk *p = TEMPORARY(struct python_walk, w);
	u64 rest = MIN_PAGE_SIZE - object % MIN_PAGE_SIZE, at = BYTES_DATA, width = 1;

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

/* Returns false if the buffer is full. */
INLINE bool send_code(u32 slot, struct walk *w, struct python_walk *p, u64 code)
{
	struct text_header header = {
		FIELD(s32, p->object, p->build.code_first_line), p->build.minor, p->texts[TEXT_NAME].width, p->texts[TEXT_FILE].width,
	};

#pragma unroll
	for (int part = 0; part < TEXT_HEADER; part++)
		if (!send_user(slot, code, part, p->texts[part].address, p->texts[part].size))
			return false;
	return SEND_VALUE(w, code, TEXT_HEADER, header);
}

/* Returns the identity of the code object in p->object, or 0 if user space cannot be told of it. */
INLINE u64 identify_code(u32 slot, struct walk *w, struct python_walk *p)
{
	const struct build *b = &p->build;
	u64 file = FIELD(u64, p->object, b->code_file);

	if (file != p->last_file)
		p->last_file_hash = hash_text(slot, file, TEXT_FILE);
	p->last_file = file;

	u64 code = mix(settings.seed + b->minor, FIELD(u32, p->object, b->code_first_line));

	code = mix(code, p->last_file_hash);
	code = mix(code, hash_text(slot, FIELD(u64, p->object, b->code_name), TEXT_NAME));
	code = mix(code, hash_text(slot, FIELD(u64, p->object, b->code_lines), TEXT_LINES));

	if (code_was_sent(code))
		return code;
	if (!send_code(slot, w, p, code))
		return 0;
	remember_code(0, code);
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
	const struct build *b = &p->build;

	return FIELD(s32, p->object, b->frame_values) > 0 && !FIELD(s32, p->object, b->frame_traced_line) &&
	       p->object[b->frame_state] == FRAME_EXECUTING;
}

/* Moves past one frame of the present group, and lists it if a traceback would show it. */
GLOBAL int take_frame(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct python_walk *p = TEMPORARY(struct python_walk, w);
	const struct build *b = &p->build;

	if (!read_object(p, p->frame, b->frame_size))
		return LIST_BROKEN;

	u64 code = FIELD(u64, p->object, b->frame_code) & ~REFERENCE_TAGS;
	/* An index in 3.10, which has no owners. Later a pointer. */
	s64 instruction = FIELD(s32, p->object, b->frame_instruction);
	u8 owner = b->frame_owner ? p->object[b->frame_owner] : OWNED_BY_GENERATOR;

	p->frame = FIELD(u64, p->object, b->frame_previous);
	if (owner >= OWNED_BY_C || p->frame == p->next_group || (!b->frame_owner && !is_only_linked_in(p)))
		p->in_group = false;
	if (owner >= OWNED_BY_C)
		return LIST_MORE;
	if (b->frame_owner)
		instruction = (s32)(instruction - code - b->code_size) >> 1;
	if (code != p->last_code) {
		if (!read_code(p, code))
			return LIST_BROKEN;
		p->last_code = code;
		p->first_traceable = FIELD(s32, p->object, b->code_first_traceable);
		p->code = identify_code(slot, w, p);
	}
	if (owner != OWNED_BY_GENERATOR && instruction < p->first_traceable)
		return LIST_MORE;
	return list_anchored(w, p->anchor, p->code, instruction);
}

GLOBAL int take_frames(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct python_walk *p = TEMPORARY(struct python_walk, w);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS && listing == LIST_MORE; i++) {
		if (!p->in_group && !p->frame)
			return LIST_WHOLE;
		listing = p->in_group || start_group(slot) ? take_frame(slot) : LIST_BROKEN;
	}
	return listing;
}

STEP(slot)
{
	WALK(slot, 0);
	struct python_walk *p = TEMPORARY(struct python_walk, w);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	p->build = *build;
	p->in_group = p->code_type = p->last_code = p->last_file = 0;

	enum search search = find_thread(slot);

	if (search != SEARCH_FOUND)
		return end_list(w, search == SEARCH_FAILED ? LIST_EMPTY : LIST_BROKEN);

	enum listing listing = LIST_MORE;

	/* Up to every other link of the chain is no frame. */
#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH / SEARCH_STEPS && listing == LIST_MORE; i++)
		listing = take_frames(slot);
	return end_list(w, listing);
}
