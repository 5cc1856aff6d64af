/*
 * HotSpot's step, which lists a thread's Java frames. layout.go describes each build.
 *
 * Java's frames lie on the thread's own stack, in runs between native ones, and each run is a segment.
 * A thread that leaves Java notes its last frame in an anchor. When it calls Java again, the entry frame
 * at the outer end of the new run keeps that anchor. So the runs form a chain.
 *
 * An interpreted frame has a frame pointer, and holds its method and bytecode. A compiled frame has the
 * size that its blob gives, and the blob describes each call in it. What an address in a blob stands for
 * is cached as a site. Only the innermost frames are harder to leave: see running.h.
 */
#include "between.h"
#include "codes.h"
#include "frozen.h"
#include "thread.h"

#include ARCH_HEADER(running.h)

#define KNOWN_SITES 32768
#define MAX_SCOPES 128
#define UPCALL_NAME 0x735f6c6c61637075 /* how "upcall_stub" starts */

/* Written without a lock: an entry torn by two writers fails its check. */
ARRAY(sonde_java_sites, struct site, KNOWN_SITES);

/* Starts the segment of j->at, which the native walk comes to no lower than an sp. */
INLINE enum listing begin_run(struct walk *w, struct java_walk *j, u64 lowest, enum arrival arrival)
{
	j->arrival = arrival;
	return j->at.sp < lowest ? LIST_BROKEN : begin_segment(w, (struct range){lowest, j->at.sp + 1});
}

/* Ends the segment with native code at j->caller, and starts that of j->anchor. */
GLOBAL int end_run(u32 slot)
{
	JAVA_WALK(slot, LIST_BROKEN);

	if (end_segment(w, j->caller.pc, j->caller.sp, j->caller.fp) != LIST_MORE)
		return LIST_BROKEN;
	if (!j->anchor.sp)
		return LIST_WHOLE;
	j->at = anchored_position(&j->anchor);
	j->anchor.sp = 0;
	return begin_run(w, j, j->caller.sp, FROM_ANCHOR);
}

INLINE enum listing move_to_caller(struct java_walk *j, enum arrival arrival)
{
	if (j->caller.sp < j->at.sp + (j->arrival != FROM_EVENT))
		return LIST_BROKEN;
	j->at = j->caller;
	j->arrival = arrival;
	return LIST_MORE;
}

INLINE enum listing take_entry_frame(u32 slot, struct walk *w, struct java_walk *j)
{
	u64 wrapper;

	if (j->at.fp < j->at.sp || !read_stack(slot, w, j->at.fp + ENTRY_WRAPPER, &wrapper) || wrapper < j->at.fp ||
	    !caller_below(slot, w, j->at.fp + FRAME_END, &j->caller))
		return LIST_BROKEN;

	u64 anchor = wrapper + j->build.wrapper_anchor;

	if (!read_stack(slot, w, anchor, &j->anchor.sp) || (j->anchor.sp && bpf_probe_read_user(&j->anchor, sizeof(j->anchor), (void *)anchor)))
		return LIST_BROKEN;
	j->met_entry = true;
	return end_run(slot);
}

/* Sets the site's code and place, and j->caller unless that is known. */
GLOBAL int read_interpreted_frame(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 fp = j->at.fp;

	if (j->caller.pc)
		return true;
	return fp >= j->at.sp && read_stack(slot, w, fp + INTERPRETED_BYTECODE, &j->saved_bytecode) &&
	       read_stack(slot, w, fp + INTERPRETED_METHOD, &j->frame_method) && caller_below(slot, w, fp + FRAME_END, &j->caller) &&
	       read_stack(slot, w, fp + INTERPRETED_SENDER_SP, &j->caller.sp);
}

INLINE enum listing take_interpreted_frame(u32 slot, struct walk *w, struct java_walk *j)
{
	j->entered = j->bytecode = j->site_address = 0;
	if (j->arrival == FROM_EVENT && !leave_running_interpreter(slot))
		return move_to_caller(j, FROM_JAVA);
	if (!read_interpreted_frame(slot) || !identify_method(slot, j->entered ?: j->frame_method))
		return LIST_BROKEN;

	u64 bytecode = holds(j->bytecodes, j->bytecode) ? j->bytecode : j->saved_bytecode;

	/* A native method has no bytecodes. */
	if (j->entered || j->bytecodes.from == j->bytecodes.to)
		bytecode = j->bytecodes.from;
	else if (!holds(j->bytecodes, bytecode))
		return LIST_BROKEN;

	enum listing listing = list_in_segment(w, j->method_code, bytecode - j->bytecodes.from);

	if (listing != LIST_MORE)
		return listing;
	/* A frame may lie within the room that an interpreted caller has for its operands, and so above that one's sp. */
	if (!j->chunk && j->caller.sp <= j->at.fp && j->caller.fp != j->at.fp)
		j->caller.sp = j->at.fp + FRAME_END;
	return j->chunk ? leave_frozen_frame(slot, true) : move_to_caller(j, FROM_JAVA);
}

/* An instruction that is running belongs to the next descriptor, and not to one that ends before it. */
INLINE u64 site_address(struct java_walk *j)
{
	return j->at.pc + (j->arrival == FROM_EVENT);
}

INLINE u64 site_check(struct walk *w, struct java_walk *j)
{
	const struct site *site = &j->site;

	return code_key(w, site_address(j), blob_fingerprint(j)) ^ mix(mix(site->block, site->code), ((u64 *)site)[3]);
}

INLINE struct site *site_entry(struct walk *w, struct java_walk *j)
{
	return element(&sonde_java_sites, mix(mix(w->space, 0), site_address(j)) % KNOWN_SITES);
}

/* Returns whether j->site is that of j->at, and if so has read its blob. */
GLOBAL int recall_site(u32 slot)
{
	JAVA_WALK(slot, false);
	struct site *known = site_entry(w, j);

	if (!known)
		return false;
	j->site = *known;
	return j->site.block && (j->site.block == j->block || read_blob(j, j->site.block)) && j->site.check == site_check(w, j);
}

GLOBAL int remember_site(u32 slot)
{
	JAVA_WALK(slot, 0);
	struct site *known = site_entry(w, j);

	j->site.check = site_check(w, j);
	if (known && j->site_is_named && j->site.code)
		*known = j->site;
	return 0;
}

/* Reads the blob of j->at. A frame whose code has been given up returns to a handler, and keeps its real pc. */
GLOBAL int start_site(u32 slot)
{
	JAVA_WALK(slot, false);

	j->site = (struct site){.block = j->block, .frame_words = FIELD(s32, j->object, b->blob_frame_words), .kind = SITE_STUB};
	j->site_is_named = true;
	if (!is_nmethod(j))
		return false;
	if (j->arrival != FROM_EVENT && (j->at.pc == blob_part(j, b->deoptimised) || j->at.pc == blob_part(j, b->deoptimised_handle)))
		j->at.pc = user_word(j->at.sp + FIELD(s32, j->object, b->nmethod_original_pc));
	return true;
}

INLINE bool describe_nmethod(u32 slot, struct java_walk *j)
{
	if (!holds(blob_range(j), j->at.pc))
		return false;
	j->site.kind = find_scope(slot, site_address(j)) ? SITE_DESCRIBED : SITE_UNDESCRIBED;
	if (j->site.kind == SITE_UNDESCRIBED)
		narrow_scope(slot, j);
	if (!j->scope) {
		j->bci = NO_BCI;
		return identify_method(slot, FIELD(u64, j->object, j->build.nmethod_method)) && !add_scope(slot, 0);
	}
#pragma nounroll
	for (int depth = 0; depth < MAX_SCOPES; depth++) {
		if (!identify_method(slot, take_scope(slot)))
			return false;
		add_scope(slot, depth);
		if (!j->scope)
			return true;
	}
	return false;
}

INLINE bool find_site(u32 slot, struct java_walk *j)
{
	/* As in recursion. */
	if (j->site_address && j->site_address == site_address(j))
		return true;
	j->site_address = site_address(j);
	if (recall_site(slot))
		return true;
	j->site_address = 0;
	if (!find_blob(slot, j->at.pc))
		return false;
	if (!start_site(slot))
		j->site.code = identify_stub(slot);
	else if (!describe_nmethod(slot, j))
		return false;
	remember_site(slot);
	return true;
}

INLINE bool leave_by_size(u32 slot, struct walk *w, struct java_walk *j)
{
	return j->caller.pc || (j->site.frame_words > 0 && caller_below(slot, w, j->at.sp + j->site.frame_words * sizeof(u64), &j->caller));
}

/* The stub by which native code calls Java through the foreign function interface is an entry frame too. */
GLOBAL int read_upcall_anchor(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 anchor = j->at.sp + FIELD(s32, j->object, b->upcall_anchor);

	return b->upcall_anchor && user_word(FIELD(u64, j->object, b->blob_name)) == UPCALL_NAME && holds((struct range){j->at.sp, j->at.fp}, anchor) &&
	       caller_below(slot, w, j->at.fp + FRAME_END, &j->caller) && !bpf_probe_read_user(&j->anchor, sizeof(j->anchor), (void *)anchor);
}

INLINE enum listing take_stub_frame(u32 slot, struct walk *w, struct java_walk *j)
{
	if (j->arrival != FROM_EVENT && thawing_offset(j->at.pc))
		return enter_continuation(slot);

	enum listing listing = list_in_segment(w, j->site.code, 0);

	if (listing != LIST_MORE)
		return listing;
	if (j->arrival == FROM_JAVA && read_upcall_anchor(slot))
		return end_run(slot);
	j->called_natively = false;
	if ((j->arrival == FROM_ANCHOR && leave_by_size(slot, w, j)) || leave_stub(slot, j))
		return j->called_natively ? end_run(slot) : move_to_caller(j, FROM_LEAF);
	return leave_by_size(slot, w, j) ? move_to_caller(j, FROM_JAVA) : LIST_BROKEN;
}

INLINE enum listing take_compiled_frame(u32 slot, struct walk *w, struct java_walk *j)
{
	if (j->arrival == FROM_EVENT && !leave_running_nmethod(slot, j))
		return move_to_caller(j, FROM_JAVA);
	if (j->arrival == FROM_JAVA && j->site.kind != SITE_DESCRIBED)
		return LIST_BROKEN;
	if (j->arrival == FROM_LEAF)
		skip_pushed(slot);
	/* With no frame, only the method itself is running, whatever the next descriptor says. */
	if (j->caller.pc) {
		j->site_address = 0;
		j->site.place = NO_BCI;
		j->site.code = identify_method(slot, FIELD(u64, j->object, j->build.nmethod_method)) ? j->method_code : 0;
	}

	enum listing listing = list_in_segment(w, j->site.code, j->site.place);

	if (listing != LIST_MORE)
		return listing;
	if (!leave_by_size(slot, w, j))
		return LIST_BROKEN;
	return j->chunk ? leave_frozen_frame(slot, false) : move_to_caller(j, FROM_JAVA);
}

/* Lists the frame at j->at, and moves to its caller. */
GLOBAL int take_frame(u32 slot)
{
	JAVA_WALK(slot, LIST_BROKEN);

	j->caller.pc = 0;
	if (holds(j->vm.interpreter, j->at.pc))
		return take_interpreted_frame(slot, w, j);
	if (j->at.pc == j->vm.call_stub_return)
		return take_entry_frame(slot, w, j);
	if (!find_site(slot, j))
		return LIST_BROKEN;
	return j->site.kind == SITE_STUB ? take_stub_frame(slot, w, j) : take_compiled_frame(slot, w, j);
}

/* Starts the innermost segment. Before a snapshot, the walk may still stand in native code. */
GLOBAL int begin_first_run(u32 slot, enum search search)
{
	JAVA_WALK(slot, LIST_BROKEN);
	bool generated = heap_of(slot, w->pc) < MAX_HEAPS;

	j->at = (struct position){w->pc, w->sp, w->fp};
	j->has_registers = w->exact && w->pc == w->registers.pc;
	if (generated && w->exact)
		return begin_run(w, j, w->sp, FROM_EVENT);
	if (j->anchor.sp) {
		j->at = anchored_position(&j->anchor);
		j->anchor.sp = 0;
		j->freezes = j->thread_state == b->in_java;
		return begin_run(w, j, w->sp, FROM_ANCHOR);
	}
	if (generated || (search == SEARCH_FOUND && find_leaf_caller(slot)))
		return begin_run(w, j, j->at.sp, FROM_LEAF);
	return search == SEARCH_ON ? LIST_BROKEN : LIST_EMPTY;
}

STEP(slot)
{
	JAVA_WALK(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	j->build = *build;
	j->site_address = j->method = j->pool = j->block = j->entry = j->chunk = j->met_entry = j->freezes = 0;
	load_vm(slot);

	enum listing listing = begin_first_run(slot, find_thread(slot));

#pragma nounroll
	for (int i = 0; i < MAX_DEPTH && listing == LIST_MORE; i++)
		listing = take_frame(slot);
	if (j->met_entry)
		remember_vm(w, &j->vm);
	return end_list(w, listing);
}
