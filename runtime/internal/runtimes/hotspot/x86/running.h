/*
 * Finding the caller of code that may be at any instruction, or whose frame has no size.
 *
 * HotSpot keeps no rules for these, but its code has few shapes. An nmethod opens and closes its frame with
 * known instructions. The interpreter passes the caller's sp in r13, and holds the return address in a register
 * while it moves the arguments. A stub's return address is the one that follows a call of that stub.
 *
 * These functions set j->caller. A wrong one does not lead to a call that the VM has described, which breaks the list.
 */
#pragma once

#include "../callers.h"
#include "pushed.h"

#define MAX_LOCALS_BYTES (1 << 19)
#define MAX_STUB_WORDS 96
#define RELOAD_REACH 40

/* The return address is at a place in the stack, and rbp is the caller's. */
INLINE int returns_by(struct java_walk *j, u64 place)
{
	return set_caller(j, user_word(place), place + sizeof(u64), j->at.fp);
}

/* Returns whether a place in the stack has the return address of a call into the blob in j->object. */
GLOBAL int returns_from_blob(u32 slot, u64 place)
{
	JAVA_WALK(slot, false);
	u64 address = user_word(place);
	struct __attribute__((packed)) {
		u16 load;
		u64 target;
		u8 call[3];
	} far;

	if (!in_code_cache(j, address) || bpf_probe_read_user(&far, sizeof(far), (void *)address - sizeof(far)))
		return false;

	u64 last = user_word(address - sizeof(u64));

	if (far.load == MOV_IMMEDIATE_R10 && last >> 40 == CALL_R10)
		return holds(blob_range(j), far.target);
	return (u8)(last >> 24) == CALL && holds(blob_range(j), address + (s32)(last >> 32));
}

/* Returns whether the instruction at an offset from the pc makes room for the nmethod's frame. */
GLOBAL int opens_frame(u32 slot, u64 offset)
{
	JAVA_WALK(slot, false);
	u64 rest = FIELD(s32, j->object, b->blob_frame_words) * sizeof(u64) - moves_rsp(j, offset, SUB_BYTE_RSP, SUB_LONG_RSP);

	return rest == sizeof(u64) || rest == FRAME_END;
}

/* Returns how many bytes of a return's poll for a safepoint lie before the pc. */
INLINE u64 polled_bytes(struct java_walk *j)
{
	if (code_at(j, 0, 2) == JA)
		return code_at(j, -7, 3) == POLL_FAR ? 7 : code_at(j, -4, 3) == POLL_NEAR ? 4 : 0;
	return code_at(j, 0, 3) == TEST_POLL_PAGE && code_at(j, -7, 3) == LOAD_POLL_PAGE ? 7 : 0;
}

/* The wrapper of a native method looks for an exception between leave and ret. */
INLINE bool has_left_wrapper(struct java_walk *j)
{
	return (code_at(j, -1, 2) == (0x49 << 8 | LEAVE) && code_at(j, 2, 1) == 0x7f) || (code_at(j, 0, 2) == JNE && code_at(j, 6, 1) == RET);
}

GLOBAL int leave_epilogue(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 polled = polled_bytes(j), sp = j->at.sp;

	if (code_at(j, 0, 1) == POP_RBP && closes_frame(slot, 0))
		return set_caller(j, user_word(sp + RETURN_ADDRESS), sp + FRAME_END, user_word(sp + SAVED_FP));
	if (code_at(j, 0, 1) == RET || (code_at(j, -polled - 1, 1) == POP_RBP && closes_frame(slot, polled + 1)))
		return returns_by(j, sp);
	return false;
}

/* Code for on-stack replacement has a prologue in its middle. */
GLOBAL int leave_prologue(u32 slot)
{
	JAVA_WALK(slot, false);
	s64 left = blob_part(j, b->code) + FIELD(s16, j->object, b->blob_frame_complete) - j->at.pc;
	u64 sp = j->at.sp, size = FIELD(s32, j->object, b->blob_frame_words) * sizeof(u64);

	if (code_at(j, 0, 3) == BANG_STACK && (s32)code_at(j, 3, 4) < 0)
		return returns_by(j, sp);
	if (code_at(j, 0, 1) == PUSH_RBP && code_at(j, -7, 3) == BANG_STACK)
		return returns_by(j, sp);
	if (code_at(j, -1, 1) == PUSH_RBP && (opens_frame(slot, 0) || code_at(j, 0, 3) == MOV_RSP_RBP))
		return returns_by(j, sp + RETURN_ADDRESS);
	if (code_at(j, -4, 4) == (MOV_RSP_RBP << 8 | PUSH_RBP) && opens_frame(slot, 0))
		return set_caller(j, user_word(sp + RETURN_ADDRESS), sp + FRAME_END, user_word(sp + SAVED_FP));
	if (left <= 0)
		return false;
	if (code_at(j, 0, 4) == STORE_RBP_NEAR || code_at(j, 0, 4) == STORE_RBP_FAR)
		return returns_by(j, sp + size - sizeof(u64));
#pragma nounroll
	for (s64 offset = 0; offset < BEFORE - 8 && offset < left; offset++)
		if (opens_frame(slot, offset))
			return returns_by(j, sp);
	return false;
}

/* For the nmethod in j->object. Returns false if it is no frame yet, for the thread is on the way to a method that it calls. */
INLINE bool leave_running_nmethod(u32 slot, struct java_walk *j)
{
	const struct build *b = &j->build;
	u64 top = user_word(j->at.sp);

	if (j->at.pc >= blob_part(j, b->stubs) && holds(blob_range(j), top) && follows_call(top))
		return !returns_by(j, j->at.sp);
	/* The intrinsics of method handles have no frame. */
	if (!FIELD(s32, j->object, b->blob_frame_words))
		return returns_by(j, j->at.sp);
	if (!read_code(j) || leave_prologue(slot) || leave_epilogue(slot))
		return true;
	if (blob_part(j, b->descriptors) != blob_part(j, b->descriptors_end))
		return !skip_pushed(slot);
	if (has_left_wrapper(j))
		return returns_by(j, j->at.sp);
	/* A wrapper keeps rbp, also while it moves rsp. */
	if (j->at.fp - j->at.sp < MAX_ARGUMENT_BYTES)
		set_caller(j, user_word(j->at.fp + RETURN_ADDRESS), j->at.fp + FRAME_END, user_word(j->at.fp + SAVED_FP));
	return true;
}

/* After a call, r13 is whatever the callee has left there until the interpreter loads it again. */
GLOBAL int will_reload_bytecode(u32 slot)
{
	JAVA_WALK(slot, false);

#pragma nounroll
	for (int i = 0; i < RELOAD_REACH; i++) {
		u64 code = code_at(j, i, 4);

		if (code == LOAD_BYTECODE_R13 || (code & 0xffffff) == JMP_R13 || (u16)code == JMP_BY_RBX)
			return code == LOAD_BYTECODE_R13;
	}
	return false;
}

/*
 * Returns false if the method has returned, and only its caller is left. While a method is entered,
 * rbx has it and r13 is in the stack. Later r13 is in its bytecodes, and at last it is the return address.
 */
GLOBAL int leave_running_interpreter(u32 slot)
{
	JAVA_WALK(slot, true);
	const struct registers *r = &w->registers;
	u64 sp = j->at.sp, fp = j->at.fp, top = user_word(sp);

	if (!j->has_registers || !read_code(j))
		return true;
	if (code_at(j, -1, 3) == (POP_R13 << 8 | LEAVE))
		return !set_caller(j, top, r->bx, fp);
	if (code_at(j, -1, 2) == (POP_RDI << 8 | LEAVE))
		return !set_caller(j, top, r->r11, fp);
	if (code_at(j, -1, 4) == (MOV_R11_RSP << 8 | POP_RDI) || code_at(j, -3, 5) == (JMP_RDI << 24 | MOV_R11_RSP))
		return !set_caller(j, r->di, r->r11, fp);
	if (will_reload_bytecode(slot))
		return true;
	if (in_code_cache(j, r->r13))
		return !set_caller(j, r->r13, holds(j->vm.interpreter, r->r13) ? sp : r->bx, fp);
	if (r->r13 - sp >= MAX_LOCALS_BYTES) {
		j->bytecode = r->r13;
		j->entered = sp > fp + INTERPRETED_MONITORS ? r->bx : 0;
		return true;
	}
	j->entered = r->bx;
	if (sp <= fp && fp < r->r13)
		return set_caller(j, user_word(fp + RETURN_ADDRESS), r->r13, user_word(fp + SAVED_FP));
	if (code_at(j, -2, 2) == (PUSH_RBP << 8 | PUSH_RAX))
		top = user_word(sp + RETURN_ADDRESS);
	return set_caller(j, is_return_address(j, top) ? top : r->ax, r->r13, fp);
}

/* Returns whether the code at an offset before the pc notes a compiled caller's sp for the interpreter. */
GLOBAL int notes_sender(u32 slot, u64 before)
{
	JAVA_WALK(slot, false);

	return code_at(j, -before - 4, 4) == (MOV_RSP_R13 << 8 | POP_RAX) || code_at(j, -before - 5, 5) == LEA_ABOVE_RSP_R13;
}

/* An adapter moves the arguments between compiled and interpreted code, and the return address with them. */
GLOBAL int leave_adapter(u32 slot)
{
	JAVA_WALK(slot, false);
	const struct registers *r = &w->registers;
	u64 sp = j->at.sp, top = user_word(sp), reach = j->at.pc - blob_part(j, b->code);

	if (!j->has_registers || !read_code(j))
		return false;
	if (code_at(j, -1, 4) == (MOV_RSP_R13 << 8 | POP_RAX))
		return set_caller(j, r->ax, sp, j->at.fp);
	if (code_at(j, 0, 1) == PUSH_RAX || code_at(j, 0, 3) == ALIGN_RSP || code_at(j, -1, 1) == POP_RAX ||
	    moves_rsp(j, 0, SUB_BYTE_RSP, SUB_LONG_RSP) || moves_rsp(j, -4, SUB_BYTE_RSP, 0))
		top = is_return_address(j, r->ax) ? r->ax : top;
	if (!is_return_address(j, top))
		return false;
	set_caller(j, top, sp + sizeof(u64), j->at.fp);
#pragma nounroll
	for (u64 before = 0; before < BEFORE - 8 && before < reach; before++)
		if (notes_sender(slot, before))
			return set_caller(j, top, r->r13, j->at.fp);
	return true;
}

/* A stub has saved rbp if it points rbp into its frame, or has the frame that its blob describes. */
INLINE int stub_returns_by(struct java_walk *j, u64 place)
{
	u64 size = FIELD(s32, j->object, j->build.blob_frame_words) * sizeof(u64), fp = j->at.fp;

	returns_by(j, place);
	if (j->at.sp <= fp && fp < place)
		j->caller.fp = user_word(fp + SAVED_FP);
	else if (size >= FRAME_END && j->at.sp + size == j->caller.sp)
		j->caller.fp = user_word(j->caller.sp - FRAME_END + SAVED_FP);
	return true;
}

/* For the stub in j->object: tries where the return address usually is. */
GLOBAL int leave_called_stub(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 sp = j->at.sp, fp = j->at.fp, sized = sp + (FIELD(s32, j->object, b->blob_frame_words) - 1) * sizeof(u64);

	if (fp - sp < MAX_ARGUMENT_BYTES && returns_from_blob(slot, fp + RETURN_ADDRESS) && !is_interpreted_frame(j, fp))
		return stub_returns_by(j, fp + RETURN_ADDRESS);
	if (returns_from_blob(slot, sp))
		return returns_by(j, sp);
	return sized > sp && returns_from_blob(slot, sized) && stub_returns_by(j, sized);
}

GLOBAL int search_stub_return(u32 slot)
{
	JAVA_WALK(slot, false);

#pragma nounroll
	for (int i = 1; i < MAX_STUB_WORDS; i++)
		if (returns_from_blob(slot, j->at.sp + i * sizeof(u64)))
			return stub_returns_by(j, j->at.sp + i * sizeof(u64));
	return false;
}

/* The VM calls a few stubs itself, such as the one that flushes code. They have no frame. */
GLOBAL int leave_natively_called_stub(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 top = user_word(j->at.sp);

	j->called_natively = j->thread_state != b->in_java && !in_code_cache(j, top) && follows_call(top);
	return j->called_natively && returns_by(j, j->at.sp);
}

/* For a stub that code has jumped to after closing its frame, as when it throws. */
GLOBAL int leave_frameless_stub(u32 slot)
{
	JAVA_WALK(slot, false);

	return is_return_address(j, user_word(j->at.sp)) && returns_by(j, j->at.sp);
}

/* Returns whether it has found the caller of a stub that has left no note of its frame. */
INLINE bool leave_stub(u32 slot, struct java_walk *j)
{
	bool runs = j->arrival == FROM_EVENT;

	if (leave_called_stub(slot) || (runs && (leave_natively_called_stub(slot) || leave_adapter(slot))) || search_stub_return(slot))
		return true;
	skip_pushed(slot);
	return leave_frameless_stub(slot);
}

/* The VM keeps frame pointers. They lead from a leaf call to the Java frame that has made it. */
GLOBAL int find_leaf_caller(u32 slot)
{
	JAVA_WALK(slot, false);

	j->at = (struct position){0, w->sp, w->fp};
#pragma nounroll
	for (int i = 0; i < MAX_NATIVE_HOPS; i++) {
		if (j->at.fp < j->at.sp || !caller_below(slot, w, j->at.fp + FRAME_END, &j->at))
			return false;
		if (heap_of(slot, j->at.pc) < MAX_HEAPS)
			return true;
	}
	return false;
}
