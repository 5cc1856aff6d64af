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
 * Reads are most of the cost. So frames are read many at a time, and a hash is remembered where
 * the interpreter gives the code a serial number.
 */
#include "names.h"
#include "window.h"

#define THREAD_HINTS 4096
#define SEARCH_STEPS 32
#define SEARCH_CALLS 64
#define FRAMES_PER_CALL 16
#define FRAME_WINDOW 2048
#define STATIC_STRING_BYTES 65536 /* less than the size of _PyRuntime */
#define USUAL_START 4 /* few functions have more instructions before the first that a traceback shows */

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
#define FRAME_FUNCTION 0 /* these two in 3.11 */
#define FRAME_LOCALS 24
#define REFERENCE_TAGS 3ULL

/* Layout in layout.go describes the members. */
struct build {
	u64 runtime, code_type; /* _PyRuntime and PyCode_Type, as offsets from the code's bias */
	u64 runtime_interpreters;
	u64 static_strings; /* likewise the file's own _PyRuntime, which holds them from 3.11, or 0 */
	u16 interpreter_next, interpreter_threads;
	u16 thread_root_cframe;
	u8 minor;
	u8 thread_id, thread_cframe, thread_frame;
	u8 cframe_previous, cframe_frame;
	u8 frame_size, frame_previous, frame_code, frame_instruction, frame_owner;
	u8 frame_values, frame_traced_line, frame_state;
	u8 code_size, code_name, code_file, code_lines, code_first_line, code_first_traceable, code_version;
	u8 function_code, function_version;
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
const enum text_part *python_text_part SEC(".data.types");

struct python_text {
	u64 address, size, width;
};

struct python_walk {
	struct build build;
	bool in_group;
	u16 read_ahead; /* how much of what lies below the next frame is worth reading with it */
	s32 first_traceable;
	u64 next_interpreter, cursor, self;
	u64 frame, cframe, root_cframe, anchor, next_group;
	u64 code_type, last_code, code, key, last_file, last_file_hash, lines_hash, text_at;
	struct python_text texts[4];
	u8 object[256 + sizeof(u64)];
	u8 text[256];
	u64 window_start, window_size;
	u8 window[FRAME_WINDOW + 256 + sizeof(u64)];
};

/* A guess of a thread's state, which is checked before use. */
struct thread_hint {
	u64 state;
	u64 listed; /* a hash of the state, and of the process's mappings when that was last seen in the list */
};

ARRAY(sonde_python_threads, struct thread_hint, THREAD_HINTS);

#define FIELD(type, object, offset) (VALUE_AT(type, (object)[offset]))

INLINE bool read_object(struct python_walk *p, u64 address, u8 size)
{
	return !bpf_probe_read_user(p->object, size, (void *)address);
}

/* Anchors lie on the stack, and often in the part that the walk has read. */
INLINE u64 stack_word(struct walk *w, u64 address)
{
	u64 *word = in_window(w, address, sizeof(u64));

	return word ? *word : user_word(address);
}

/* Returns the start of a frame, or NULL. A thread keeps those of plain functions one above the other. */
INLINE const u8 *read_frame(struct walk *w, struct python_walk *p, u64 frame)
{
	u64 at = frame - p->window_start;

	if (at >= p->window_size) {
		const u8 *on_stack = in_window(w, frame, p->build.frame_size);

		if (on_stack)
			return on_stack;
		at = frame % MIN_PAGE_SIZE < p->read_ahead ? frame % MIN_PAGE_SIZE : p->read_ahead;
		OPAQUE(at);
		at %= FRAME_WINDOW;
		if (bpf_probe_read_user(p->window, at + p->build.frame_size, (void *)frame - at))
			return 0;
		p->window_start = frame - at;
		p->window_size = at + 1;
	}
	OPAQUE(at);
	return &p->window[at % FRAME_WINDOW];
}

/*
 * A thread's id is pthread_self(). On arm64 the kernel learns the first thread's pointer only when that first
 * leaves a CPU. Until then it is 0, and that thread's state is the oldest, which ends the list.
 */
INLINE bool is_own_state(struct python_walk *p, u64 thread, u64 id)
{
	return p->self ? p->self - id < THREAD_RECORD_BYTES : !user_word(thread + THREAD_NEXT);
}

/* Starts the chain if the state is the current thread's, and has frames. Whether it holds the GIL does not matter. */
INLINE bool enter_thread(struct walk *w, struct python_walk *p, u64 thread)
{
	const struct build *b = &p->build;

	if (!read_object(p, thread, b->thread_id + sizeof(u64)) || !is_own_state(p, thread, FIELD(u64, p->object, b->thread_id)))
		return false;
	p->cframe = b->thread_cframe ? FIELD(u64, p->object, b->thread_cframe) : 0;
	p->root_cframe = thread + b->thread_root_cframe;
	p->frame = b->thread_frame ? FIELD(u64, p->object, b->thread_frame) : stack_word(w, p->cframe + b->cframe_frame);
	p->next_group = b->thread_frame ? 0 : p->frame;
	return p->frame;
}

/* Tells the state in p->object from the remains of one. */
INLINE bool is_listed(struct python_walk *p, u64 thread)
{
	u64 previous = FIELD(u64, p->object, THREAD_PREVIOUS);

	return thread == user_word(previous ? previous + THREAD_NEXT : FIELD(u64, p->object, THREAD_INTERPRETER) + p->build.interpreter_threads);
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
	for (int i = 0; i < SEARCH_STEPS && p->cursor && !is_own_state(p, p->cursor, user_word(p->cursor + p->build.thread_id)); i++)
		p->cursor = user_word(p->cursor + THREAD_NEXT);
	if (!p->cursor)
		return SEARCH_ON;
	if (enter_thread(w, p, p->cursor))
		return SEARCH_FOUND;
	p->cursor = user_word(p->cursor + THREAD_NEXT);
	return SEARCH_ON;
}

GLOBAL int find_thread(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = TEMPORARY(struct python_walk, w);

	p->self = w->step.thread_pointer;

	struct thread_hint *hint = element(&sonde_python_threads, mix(mix(w->space, 0), p->self) % THREAD_HINTS);

	if (!hint)
		return SEARCH_FAILED;
	p->cursor = READ_ONCE(hint->state);
	if (enter_thread(w, p, p->cursor)) {
		u64 listed = mix(mix(w->space, w->changes), p->cursor);

		/* From 3.11, the end of a state unmaps its frames. */
		if (hint->listed == listed && p->build.frame_owner && settings.have_change_count)
			return SEARCH_FOUND;
		if (is_listed(p, p->cursor)) {
			hint->listed = listed;
			return SEARCH_FOUND;
		}
	}

	enum search search = SEARCH_ON;

	p->cursor = 0;
	p->next_interpreter = user_word(variable_address(w, p->build.runtime) + p->build.runtime_interpreters);
#pragma nounroll
	for (int i = 0; i < SEARCH_CALLS && search == SEARCH_ON; i++)
		search = search_threads(slot);
	hint->state = p->cursor;
	return search;
}

GLOBAL int search_anchor(u32 slot)
{
	WALK(slot, SEARCH_FAILED);
	struct python_walk *p = TEMPORARY(struct python_walk, w);

#pragma nounroll
	for (int i = 0; i < SEARCH_STEPS; i++) {
		const u8 *frame = read_frame(w, p, p->anchor);

		if (!frame)
			return SEARCH_FAILED;
		if (frame[p->build.frame_owner] >= OWNED_BY_C)
			return SEARCH_FOUND;
		p->anchor = FIELD(u64, frame, p->build.frame_previous);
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
		p->cframe = stack_word(w, p->anchor + p->build.cframe_previous);
		if (!p->build.thread_frame) {
			p->frame = p->next_group;
			p->next_group = p->cframe == p->root_cframe ? 0 : stack_word(w, p->cframe + p->build.cframe_frame);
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
INLINE u64 hash_text(struct python_walk *p, u64 object, enum text_part part)
{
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
		p->last_file_hash = hash_text(p, file, TEXT_FILE);
	p->last_file = file;

	u64 code = mix(settings.seed + b->minor, FIELD(u32, p->object, b->code_first_line));

	code = mix(code, p->last_file_hash);
	p->lines_hash = hash_text(p, FIELD(u64, p->object, b->code_lines), TEXT_LINES);

	u64 name = FIELD(u64, p->object, b->code_name);

	/* A string that is part of the interpreter, such as "<module>", never changes, and so need not be read again. */
	if (!READ_ONCE(p->key) && b->static_strings && name - w->step.bias - b->static_strings < STATIC_STRING_BYTES) {
		p->key = code_key(w, name, mix(code, p->lines_hash) + w->changes);

		u64 recalled = recall_code(p->key);

		if (recalled)
			return recalled;
	}
	code = mix(mix(code, hash_text(p, name, TEXT_NAME)), p->lines_hash);

	bool known = code_was_sent(code);

	if (!known && !send_code(slot, w, p, code))
		return 0;
	if (!known || READ_ONCE(p->key))
		remember_code(p->key, code);
	return code;
}

/*
 * From 3.12 a code object has a serial number, and in 3.11 a function that is called often. An interpreter
 * that is made anew may count from the start again, but by then the old one's frames have been unmapped.
 */
INLINE u64 serial_key(struct walk *w, u64 code, u64 serial)
{
	return serial && settings.have_change_count ? code_key(w, code, serial << 32 | w->changes) : 0;
}

/*
 * Sets p->code and p->first_traceable. Given a function, it may spare the code object and set the latter to USUAL_START.
 * The interpreter links a frame in while the chain is read, so what it leads to may be anything.
 */
GLOBAL int read_code(u32 slot, u64 code, u64 function)
{
	WALK(slot, false);
	struct python_walk *p = TEMPORARY(struct python_walk, w);
	const struct build *b = &p->build;
	u64 key = 0;

	p->last_code = code;
	p->first_traceable = USUAL_START;
	if (function && read_object(p, function, b->function_version + sizeof(u32)) && FIELD(u64, p->object, b->function_code) == code)
		key = serial_key(w, code, FIELD(u32, p->object, b->function_version));
	if (key && (p->code = recall_code(key)))
		return true;
	if (!read_object(p, code, b->code_size))
		return false;

	u64 type = FIELD(u64, p->object, OBJECT_TYPE);

	if (type != p->code_type && user_word(type + TYPE_BASIC_SIZE) != b->code_size)
		return false;
	p->code_type = type;
	p->first_traceable = FIELD(s32, p->object, b->code_first_traceable);
	if (b->code_version) {
		key = serial_key(w, code, FIELD(u32, p->object, b->code_version));
		if (key && (p->code = recall_code(key)))
			return true;
	}
	p->key = function && p->first_traceable > USUAL_START ? 0 : key;
	p->code = identify_code(slot, w, p);
	return true;
}

/* For 3.10, whose loop keeps the number of a frame's values to itself, except while it calls a tracer. */
INLINE bool is_only_linked_in(const struct build *b, const u8 *frame)
{
	return FIELD(s32, frame, b->frame_values) > 0 && !FIELD(s32, frame, b->frame_traced_line) && frame[b->frame_state] == FRAME_EXECUTING;
}

/* Moves past one frame of the present group, and lists it if a traceback would show it. */
INLINE enum listing take_frame(u32 slot, struct walk *w, struct python_walk *p)
{
	const struct build *b = &p->build;
	const u8 *frame = read_frame(w, p, p->frame);

	if (!frame)
		return LIST_BROKEN;

	u64 code = FIELD(u64, frame, b->frame_code) & ~REFERENCE_TAGS;
	/* An index in 3.10, which has no owners. Later a pointer. */
	s64 instruction = FIELD(s32, frame, b->frame_instruction);
	u8 owner = b->frame_owner ? frame[b->frame_owner] : OWNED_BY_GENERATOR;

	p->frame = FIELD(u64, frame, b->frame_previous);
	p->read_ahead = owner == OWNED_BY_GENERATOR ? 0 : FRAME_WINDOW - 1;
	if (owner >= OWNED_BY_C || p->frame == p->next_group || (!b->frame_owner && !is_only_linked_in(b, frame)))
		p->in_group = false;
	if (owner >= OWNED_BY_C)
		return LIST_MORE;
	if (b->frame_owner)
		instruction = (s32)(instruction - code - b->code_size) >> 1;
	/* The code of a module or a class has a dictionary for its variables, and runs too seldom to get a number. */
	u64 function = b->function_version && instruction >= USUAL_START && !FIELD(u64, frame, FRAME_LOCALS) ? FIELD(u64, frame, FRAME_FUNCTION) : 0;

	if ((code != p->last_code || instruction < p->first_traceable) && !read_code(slot, code, function))
		return LIST_BROKEN;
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
	for (int i = 0; i < FRAMES_PER_CALL && listing == LIST_MORE; i++) {
		if (!p->in_group && !p->frame)
			return LIST_WHOLE;
		listing = p->in_group || start_group(slot) ? take_frame(slot, w, p) : LIST_BROKEN;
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
	p->code_type = w->step.bias + build->code_type;
	p->in_group = p->last_code = p->last_file = p->window_size = 0;
	p->read_ahead = build->frame_owner ? FRAME_WINDOW - 1 : 0;

	enum search search = find_thread(slot);

	if (search != SEARCH_FOUND)
		return end_list(w, search == SEARCH_FAILED ? LIST_EMPTY : LIST_BROKEN);

	enum listing listing = LIST_MORE;

	/* Up to every other link of the chain is no frame. */
#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH / FRAMES_PER_CALL && listing == LIST_MORE; i++)
		listing = take_frames(slot);
	return end_list(w, listing);
}
