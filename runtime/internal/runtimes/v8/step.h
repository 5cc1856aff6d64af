/*
 * V8's step, which lists a thread's JavaScript frames. layout.go describes each build.
 *
 * All of V8's code keeps frame pointers. Below each is either a marker of the frame's type, or a context
 * and the function that runs there. An entry frame ends a segment, and says where the next starts: at the
 * exit frame by which V8's code called the native code that has called back.
 *
 * A frame is a function (functions.h), or code with a table of positions and a place in that (code.h).
 * Each takes the stages TAKE_FRAME, FIND_CODE, RECALL_FUNCTION and LIST_FRAME, and further ones when it is new.
 * One that has been met before takes only TAKE_KNOWN_FRAME (sites.h).
 *
 * Only the innermost pc may be in code that has no frame: a builtin, or a function that is starting or
 * ending. The pc of the frame is then sought on top of the stack, and taken if its code is that frame's function's.
 */
#include "isolate.h"
#include "sites.h"

#define MAX_MARKER 128
#define STAGES_PER_CALL 32
#define SEARCHES_PER_STAGE 64

const struct build *v8_build SEC(".data.types");
const struct record *v8_record SEC(".data.types");
const struct piece_header *v8_piece_header SEC(".data.types");
const enum record_type *v8_record_type SEC(".data.types");
const enum label *v8_label SEC(".data.types");
const enum part *v8_part SEC(".data.types");

/* It is 0 if the frame has not pushed it yet. */
INLINE u64 frame_word(u32 slot, struct walk *w, struct v8_walk *p, s64 offset)
{
	u64 word = 0;

	return p->fp + offset >= p->sp && read_stack(slot, w, p->fp + offset, &word) ? word : 0;
}

INLINE enum listing go_to_caller(struct v8_walk *p)
{
	p->sp = p->fp + FRAME_END;
	p->fp = p->caller_fp;
	p->pc = unsigned_address(p->caller_pc);
	p->exact = p->innermost = p->guesses = 0;
	p->site_key = 0;
	p->stage = TAKE_KNOWN_FRAME;
	return LIST_MORE;
}

INLINE enum listing list_last(struct walk *w, struct v8_walk *p)
{
	return p->last_code == LABEL_HIDDEN ? LIST_MORE : list_in_segment(w, p->last_code, p->last_place);
}

GLOBAL int list_code(u32 slot, u64 code, u32 place)
{
	V8_WALK(slot, LIST_BROKEN);

	p->last_likeness = 0;
	p->last_code = code;
	p->last_place = place;
	if (p->site_key)
		remember_site(p);
	if (p->frameless) {
		p->pc = p->exact = p->frameless = 0;
		p->stage = FIND_CODE;
	} else {
		go_to_caller(p);
	}
	return list_last(w, p);
}

/* For a frame that ends so far above its pointer. Returns false if the list is full. */
INLINE bool go_to_native_caller(struct walk *w, struct v8_walk *p, u64 end)
{
	go_to_caller(p);
	p->sp += end - FRAME_END;
	p->segment_sp = p->sp;
	p->in_segment = false;
	return end_segment(w, p->pc, p->sp, p->fp) == LIST_MORE;
}

INLINE enum listing leave_entry_frame(u32 slot, struct walk *w, struct v8_walk *p)
{
	u64 fast_pc = 0, fast_fp = 0;

	if (p->build.entry_saves_fast_call) {
		fast_pc = frame_word(slot, w, p, ENTRY_FAST_PC);
		fast_fp = frame_word(slot, w, p, ENTRY_FAST_FP);
	}

	u64 exit_fp = frame_word(slot, w, p, ENTRY_EXIT_FP);

	if (p->fp + ENTRY_EXIT_FP < p->sp || !go_to_native_caller(w, p, ENTRY_END))
		return LIST_BROKEN;
	return go_to_exit(p, exit_fp, fast_fp, fast_pc) ? LIST_MORE : LIST_WHOLE;
}

/* Native code calls a regular expression without an entry frame. Then the isolate still has the exit frame before that. */
GLOBAL int leave_regexp(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	u64 isolate = find_isolate(slot, w, p), exit_fp = user_word(isolate + p->build.isolate_exit_fp);

	if (exit_fp <= p->fp)
		return go_to_caller(p);
	return go_to_native_caller(w, p, REGEXP_END) && go_to_exit(p, exit_fp, 0, 0) ? LIST_MORE : LIST_BROKEN;
}

GLOBAL int is_function(u32 slot, u64 object)
{
	V8_WALK(slot, false);
	u16 type = type_of(object);

	return type >= p->build.first_function_type && type <= p->build.last_function_type;
}

/* Returns the label of a frame that is shown without a function, 0 for one that is not shown, or -1 for none of V8's. */
GLOBAL int label_frame(u32 slot, u64 marker)
{
	V8_WALK(slot, -1);

	if (p->fp + FRAME_FUNCTION < p->sp)
		return 0;
	if (marker & HEAP_TAG || marker >= MAX_MARKER)
		return !p->build.regexp_frame && type_of(frame_word(slot, w, p, REGEXP_SUBJECT)) < STRING_TYPES ? LABEL_REGEXP : -1;
	if (!marker)
		return -1;
	return marker == p->build.wasm_frame ? LABEL_WASM : marker == p->build.regexp_frame ? LABEL_REGEXP : 0;
}

/* Leaves to TAKE_FRAME all but a JavaScript frame within a segment, whose site is known. */
GLOBAL int take_known_frame(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	u64 start = p->fp + FRAME_BYTECODE_OFFSET;

	p->stage = TAKE_FRAME;
	if (!p->in_segment || !p->pc || p->fp % 8 || p->fp + FRAME_FUNCTION - p->sp > MAX_STACK_BYTES)
		return LIST_MORE;
	if (start - w->window_start >= w->window_size)
		fill_window(slot, start);

	const struct script_frame *frame = in_window(w, start, sizeof(*frame));

	if (!frame || !(frame->context & frame->function & HEAP_TAG))
		return LIST_MORE;
	p->saved_offset = p->with_lines ? frame->bytecode_offset : 0;
	p->saved_bytecode = frame->bytecode;
	p->caller_fp = frame->caller_fp;
	p->caller_pc = frame->caller_pc;

	u64 likeness = mix(mix(mix(0, p->pc), frame->function), p->saved_offset);

	if (likeness != p->last_likeness) {
		p->last_likeness = 0;
		if (!recall_site(w, p, frame->function))
			return LIST_MORE;
	}
	p->last_likeness = likeness;
	go_to_caller(p);
	return list_last(w, p);
}

GLOBAL int take_frame(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);

	if (p->fp % 8 || p->fp - p->sp > MAX_STACK_BYTES)
		return LIST_BROKEN;

	if (p->with_lines) {
		p->saved_offset = frame_word(slot, w, p, FRAME_BYTECODE_OFFSET);
		p->saved_bytecode = frame_word(slot, w, p, FRAME_BYTECODE);
	}

	u64 function = frame_word(slot, w, p, FRAME_FUNCTION), marker = frame_word(slot, w, p, FRAME_MARKER);

	if (!read_stack(slot, w, p->fp, &p->caller_fp) || !read_stack(slot, w, p->fp + FRAME_RETURN, &p->caller_pc))
		return LIST_BROKEN;
	if (p->entry_fp > p->fp && !(marker & HEAP_TAG && is_function(slot, function)))
		return go_to_caller(p);
	if (p->entry_fp && p->entry_fp < p->fp)
		return LIST_BROKEN;
	p->entry_fp = 0;
	/* The native code that an exit frame has called may itself be in generated code, further down. */
	if (!p->pc && !(marker & HEAP_TAG) && !p->innermost && p->fp - p->segment_sp > MAX_EXIT_BYTES)
		p->segment_sp = p->fp - MAX_EXIT_BYTES;
	if (!p->in_segment && begin_segment(w, (struct range){p->segment_sp, p->fp + FRAME_END}) != LIST_MORE)
		return LIST_BROKEN;
	p->in_segment = true;
	if (is_entry_marker(p, marker))
		return leave_entry_frame(slot, w, p);
	p->stage = FIND_CODE;
	p->frame_shared = marker & function & HEAP_TAG ? field(function, p->build.function_shared) : 0;
	if (p->frame_shared)
		return LIST_MORE;

	int label = label_frame(slot, marker);

	if (label < 0)
		return LIST_BROKEN;
	if (!label && p->exact)
		return LIST_MORE;
	if (label == LABEL_REGEXP)
		p->stage = LEAVE_REGEXP;
	else
		go_to_caller(p);
	return label ? list_in_segment(w, label, 0) : LIST_MORE;
}

/* Moves the innermost frame's pc to the next word of the stack that may be it. Returns false if none is left. */
GLOBAL int guess_pc(u32 slot)
{
	V8_WALK(slot, false);
	u64 held = p->innermost && !p->guesses && w->exact && w->pc == w->registers.pc ? held_return_address(&w->registers) : 0;

	p->exact = false;
	if (held) {
		p->guesses = RETURN_ADDRESS_GUESSES;
		p->pc = held;
		return true;
	}
#pragma nounroll
	for (int i = 0; i < RETURN_ADDRESS_GUESSES && p->innermost && p->guesses < RETURN_ADDRESS_GUESSES; i++) {
		u64 address = p->sp + 8 * p->guesses++;

		if (address < p->fp && follows_call(p->pc = user_word(address)))
			return true;
	}
	p->pc = 0;
	return false;
}

/* Decides what to list, now that it is known whether the pc is in compiled code. */
INLINE enum listing use_code(u32 slot, struct v8_walk *p, bool found)
{
	if (!found || (p->tier == BASELINE && p->with_lines && p->data != p->saved_bytecode))
		p->tier = INTERPRETED;
	if (is_optimised(p) && p->innermost) {
		u64 owner = code_owner(p);

		p->frameless = owner != p->frame_shared && p->exact;
		if (p->frameless)
			return identify(p, owner, LIST_FRAME);
		if (owner != p->frame_shared)
			p->tier = INTERPRETED;
	}
	if (!p->frame_shared)
		return go_to_caller(p);
	p->stage = FIND_CODE;
	if (p->tier == INTERPRETED && p->innermost && guess_pc(slot))
		return LIST_MORE;
	return identify(p, p->frame_shared, LIST_FRAME);
}

GLOBAL int find_code(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	bool in_builtins = p->pc - w->step.bias - p->build.builtins < p->build.builtins_size;
	enum search search = p->pc && !in_builtins ? recall_stream(slot) : SEARCH_FAILED;

	p->stage = SEARCH_CODE;
	return search == SEARCH_ON ? LIST_MORE : use_code(slot, p, search == SEARCH_FOUND);
}

GLOBAL int search_code(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	enum search search = SEARCH_ON;

#pragma nounroll
	for (int i = 0; i < SEARCHES_PER_STAGE && search == SEARCH_ON; i++)
		search = search_page(slot);
	if (search == SEARCH_ON)
		return LIST_MORE;
	remember_search(w, p, search);
	return use_code(slot, p, search == SEARCH_FOUND);
}

GLOBAL int list_function(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);

	if (!is_optimised(p) && !p->with_lines)
		return list_code(slot, p->function, 0);
	if (p->tier == INTERPRETED && !use_bytecode(p))
		return list_code(slot, p->function, 0);
	p->code_key = key_of_code(p);
	if (code_was_sent(p->code_key))
		return list_code(slot, p->code_key, p->place);
	if (p->tier == INTERPRETED && type_of(p->data) != p->build.bytecode_type)
		return list_code(slot, p->function, 0);
	p->outer = p->function;
	p->inlined_next = p->inlined_count = 0;
	if (is_optimised(p)) {
		u32 count = small_integer(item(p->data, DEOPT_INLINED_COUNT));

		p->inlined_count = count < MAX_INLINED ? count : MAX_INLINED;
		p->literals = item(p->data, p->build.deopt_literals);
	}
	p->stage = NEXT_INLINED;
	return LIST_MORE;
}

/* The inlined functions are the first of the code's literals. */
GLOBAL int next_inlined(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	u64 next = p->inlined_next++;

	if (next)
		p->inlined[(next - 1) % MAX_INLINED] = p->function;
	if (next < p->inlined_count)
		return identify(p, item(p->literals, next) & ~WEAK_TAG, NEXT_INLINED);
	if (!p->outer || !send_code(slot, w, p))
		return list_code(slot, LABEL_UNKNOWN, 0);
	remember_code(p->code_key, p->code_key);
	return list_code(slot, p->code_key, p->place);
}

INLINE enum listing run_stage(u32 slot, enum stage stage)
{
	if (stage == TAKE_KNOWN_FRAME)
		return take_known_frame(slot);
	switch (stage) {
	case START_AT_EXIT:
		return start_at_exit(slot);
	case TAKE_FRAME:
		return take_frame(slot);
	case LEAVE_REGEXP:
		return leave_regexp(slot);
	case FIND_CODE:
		return find_code(slot);
	case SEARCH_CODE:
		return search_code(slot);
	case RECALL_FUNCTION:
		return recall_function(slot);
	case SEND_SCRIPT:
		return send_script(slot);
	case SEND_FUNCTION:
		return send_function(slot);
	case LIST_FRAME:
		return list_function(slot);
	default:
		return next_inlined(slot);
	}
}

GLOBAL int run_stages(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < STAGES_PER_CALL && listing == LIST_MORE; i++)
		listing = run_stage(slot, READ_ONCE(p->stage));
	return listing;
}

/* A list is asked for at V8's code, except before a snapshot. */
INLINE bool stands_in_v8(struct walk *w, struct v8_walk *p)
{
	u64 pc = instruction_at(p);

	if (w->snapshot == NO_SNAPSHOT)
		return true;
	if (pc - w->mapping.start >= w->mapping.size)
		return false;
	if (!w->mapping.file)
		return w->mapping.executable;
	return w->mapping.file == w->step.file && pc - w->mapping.bias - p->build.builtins < p->build.builtins_size;
}

STEP(slot)
{
	V8_WALK(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	p->build = *build;
	p->with_lines = build->with_lines | !!w->header.addresses;
	p->pc = w->pc;
	p->sp = p->segment_sp = w->sp;
	p->fp = w->fp;
	p->exact = w->exact;
	p->innermost = true;
	p->entry_fp = p->identified = p->script = p->stream_map = p->last_likeness = p->site_key = p->saved_offset = 0;
	p->guesses = p->in_segment = p->frameless = 0;
	p->stage = stands_in_v8(w, p) ? TAKE_FRAME : START_AT_EXIT;

	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < 12 * MAX_DEPTH / STAGES_PER_CALL && listing == LIST_MORE; i++)
		listing = run_stages(slot);
	return end_list(w, listing);
}
