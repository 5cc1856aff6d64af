/*
 * Finding the caller of code that may be at any instruction, or whose frame has no size.
 *
 * skim.h tells whether the return address is in the link register or in a record. The interpreter passes the
 * caller's sp in a register, x13 or from HotSpot 21 x19, until that is in the new frame.
 *
 * These functions set j->caller. A wrong one does not lead to a call that the VM has described, which breaks the list.
 */
#pragma once

#include "skim.h"

#define MAX_STUB_RECORDS 48
#define MAX_NATIVE_HOPS 64
#define PROLOGUE_REACH 2048
#define ENTRY_INSTRUCTIONS 60
#define ADAPTER_INSTRUCTIONS 32
#define RETURN_INSTRUCTIONS 3

/* The interpreter's registers. */
#define METHOD_REGISTER 12
#define OPERANDS_REGISTER 20
#define BYTECODE_REGISTER 22

#define LOAD_BYTECODE 0xa97be3b6  /* ldp x22, x24, [x29, #-72] */
#define STORE_SENDER 0xa90403ff   /* stp xzr, a register, [sp, #64] */
#define MOV_SP_TO_X13 0x910003ed
#define MOV_SP_TO_X19 0x910003f3
#define TRAMPOLINE 0xd61f010058000048 /* ldr x8, the next word; br x8 */

INLINE u64 linked_address(struct walk *w)
{
	return unsigned_address(w->registers.lr);
}

INLINE u64 sender_sp(struct walk *w, u32 number)
{
	return number == 13 ? w->registers.x[13] : w->registers.x[19];
}

/* For code whose frame the skim has found to be empty, or still to be made. */
INLINE int returns_by_link(struct walk *w, struct java_walk *j, enum skim_end end)
{
	return set_caller(j, linked_address(w), end == SKIM_SAVES ? j->skim.record + FRAME_END : j->skim.sp, j->at.fp);
}

/* Moves j->at.sp to where the whole frame of the nmethod starts. */
INLINE void use_skim(struct java_walk *j, enum skim_end end)
{
	if (end == SKIM_RESTORES)
		j->at.sp = j->skim.record + FRAME_END - frame_bytes(j);
	else if (j->skim.sp > j->at.sp || is_in_prologue(j, j->at.pc))
		j->at.sp = j->skim.sp;
}

/* Compiled code saves registers below its frame for a call of a leaf, as in a collector's barrier. */
GLOBAL int skip_pushed(u32 slot)
{
	JAVA_WALK(slot, 0);

	use_skim(j, skim(slot));
	return 0;
}

/* For the nmethod in j->object. Returns false if it is no frame yet, for the thread is on the way to a method that it calls. */
INLINE bool leave_running_nmethod(u32 slot, struct java_walk *j)
{
	WALK(slot, true);
	u64 link = j->has_registers ? linked_address(w) : 0;

	if (j->at.pc >= blob_part(j, j->build.stubs))
		return !(holds(blob_range(j), link) && follows_call(link) && set_caller(j, link, j->at.sp, j->at.fp));
	/* The intrinsics of method handles have no frame. */
	if (!frame_bytes(j))
		return set_caller(j, link, j->at.sp, j->at.fp);

	enum skim_end end = skim(slot);

	if (end == SKIM_SAVES || end == SKIM_RETURNS || (end == SKIM_JUMPS && is_in_prologue(j, j->at.pc)))
		return returns_by_link(w, j, end);
	use_skim(j, end);
	return true;
}

/* Returns whether the interpreter has taken its frame down, and not yet gone on. */
GLOBAL int has_left_frame(u32 slot)
{
	JAVA_WALK(slot, false);

#pragma nounroll
	for (u64 i = 1; i <= RETURN_INSTRUCTIONS; i++) {
		u32 code = instruction(j->at.pc - i * INSTRUCTION_BYTES);

		if (pops_record(code) || code == RET || jumps_by_register(code))
			return pops_record(code);
	}
	return false;
}

/* A method's entry runs straight on to where it stores the caller's sp. It sets x29 a little before that. */
GLOBAL int leave_entry(u32 slot)
{
	JAVA_WALK(slot, false);

	j->skim.linked = false;
#pragma nounroll
	for (u64 i = 0; i < ENTRY_INSTRUCTIONS; i++) {
		u32 code = FIELD(u32, j->bytes, i * INSTRUCTION_BYTES);

		if ((code & 0xffff83ff) == STORE_SENDER) {
			u64 sp = sender_sp(w, BITS(code, 10, 5));

			return set_caller(j, linked_address(w), sp > j->at.sp ? sp : j->at.sp, READ_ONCE(j->skim.linked) ? j->at.fp : user_word(j->at.fp + SAVED_FP));
		}
		if (code == RET || jumps_by_register(code) || is_call(code) || is_trap(code))
			break;
		READ_ONCE(j->skim.linked) |= (code & 0xffc003ff) == MOV_SP_TO_FP;
	}
	return false;
}

/* Returns false if the method has returned, and only its caller is left. */
GLOBAL int leave_running_interpreter(u32 slot)
{
	JAVA_WALK(slot, true);
	const struct registers *r = &w->registers;

	if (!j->has_registers || !READ_INTO(j->bytes, j->at.pc, ENTRY_INSTRUCTIONS * INSTRUCTION_BYTES))
		return true;
	if (has_left_frame(slot)) {
		u64 sp = r->x[OPERANDS_REGISTER] & -CFA_ALIGNMENT;

		return !set_caller(j, linked_address(w), sp > j->at.sp ? sp : j->at.sp, j->at.fp);
	}
	if (leave_entry(slot))
		j->entered = r->x[METHOD_REGISTER];
	/* After a call, the register is whatever the callee has left there until the interpreter loads it again. */
	else if (FIELD(u32, j->bytes, 0) != LOAD_BYTECODE && FIELD(u32, j->bytes, 4) != LOAD_BYTECODE && FIELD(u32, j->bytes, 8) != LOAD_BYTECODE)
		j->bytecode = r->x[BYTECODE_REGISTER];
	return true;
}

/* Returns whether an address follows a call into the blob in j->object. A far one names its target in the instructions before. */
GLOBAL int returns_from_blob(u32 slot, u64 address)
{
	JAVA_WALK(slot, false);
	u32 code[4];
	u64 target;

	if (!in_code_cache(j, address) || bpf_probe_read_user(code, sizeof(code), (void *)address - sizeof(code)) || !is_call(code[3]))
		return false;
	if (branch_distance(code[3])) {
		target = address - INSTRUCTION_BYTES + branch_distance(code[3]);
		if (user_word(target) == TRAMPOLINE)
			target = user_word(target + sizeof(u64));
	} else if ((code[1] & 0x9f000000) == 0x90000000) { /* adrp and add */
		target = ((address - 3 * INSTRUCTION_BYTES) & -MIN_PAGE_SIZE) + (SIGNED_BITS(code[1], 5, 19) << 14 | BITS(code[1], 29, 2) << 12) + BITS(code[2], 10, 12);
	} else { /* movz and two movk */
		target = BITS(code[0], 5, 16) | (u64)BITS(code[1], 5, 16) << 16 | (u64)BITS(code[2], 5, 16) << 32;
	}
	return holds(blob_range(j), target);
}

INLINE bool is_stub_record(u32 slot, u64 record)
{
	return returns_from_blob(slot, unsigned_address(user_word(record + RETURN_ADDRESS)));
}

/* Returns where the stub in j->object has its record, or 0. One with no frame leaves x29 as it was. */
GLOBAL u64 find_stub_record(u32 slot)
{
	JAVA_WALK(slot, 0);
	u64 sp = j->at.sp, fp = j->at.fp;

	if (fp - sp < MAX_ARGUMENT_BYTES && is_stub_record(slot, fp) && !is_interpreted_frame(j, fp))
		return fp;
	return frame_bytes(j) && is_stub_record(slot, sp + frame_bytes(j) - FRAME_END) ? sp + frame_bytes(j) - FRAME_END : 0;
}

GLOBAL u64 search_stub_record(u32 slot)
{
	JAVA_WALK(slot, 0);

#pragma nounroll
	for (int i = 0; i < MAX_STUB_RECORDS; i++)
		if (is_stub_record(slot, j->at.sp + i * FRAME_END))
			return j->at.sp + i * FRAME_END;
	return 0;
}

/* An adapter to the interpreter notes its caller's sp, and then makes room for the arguments. */
GLOBAL u64 find_sender_sp(u32 slot)
{
	JAVA_WALK(slot, 0);

#pragma nounroll
	for (u64 i = 1; i <= ADAPTER_INSTRUCTIONS; i++) {
		u32 code = instruction(j->at.pc - i * INSTRUCTION_BYTES);

		if (code == MOV_SP_TO_X13 || code == MOV_SP_TO_X19)
			return sender_sp(w, BITS(code, 0, 5));
		if (jumps_by_register(code) || is_trap(code))
			break;
	}
	return j->at.sp;
}

/* Returns whether it has found the caller of a stub that has left no note of its frame. */
INLINE bool leave_stub(u32 slot, struct java_walk *j)
{
	WALK(slot, false);
	enum skim_end end = skim(slot);
	u64 record = end == SKIM_RESTORES ? j->skim.record : end == SKIM_UNSURE ? find_stub_record(slot) : 0;
	bool runs = j->arrival == FROM_EVENT && j->has_registers;

	if (end == SKIM_SAVES || end == SKIM_RETURNS)
		returns_by_link(w, j, end);
	else if (!record && runs && is_return_address(j, linked_address(w)) && (end == SKIM_JUMPS || !holds(blob_range(j), linked_address(w))))
		set_caller(j, linked_address(w), find_sender_sp(slot), j->at.fp);
	else if (!(record = record ?: search_stub_record(slot)) || !caller_below(slot, w, record + FRAME_END, &j->caller))
		return j->caller.pc = 0;
	/* The VM calls some stubs itself, such as those for atomic operations. */
	j->called_natively = !in_code_cache(j, j->caller.pc);
	if (j->called_natively && (j->thread_state == j->build.in_java || !follows_call(j->caller.pc)))
		return j->caller.pc = 0;
	return true;
}

/* Returns how far the frame of a function of the VM reaches above its record, going back from an address to its prologue. */
GLOBAL u64 measure_native_frame(u32 slot, u64 address)
{
	JAVA_WALK(slot, 0);

	j->popped = -1;
#pragma nounroll
	for (u64 back = 0; back < PROLOGUE_REACH; back += INSTRUCTION_BYTES) {
		u32 code = instruction(address - back);

		if (pushes_record(code))
			return -SIGNED_BITS(code, 15, 7) * sizeof(u64);
		if ((code & 0xffc07fff) == 0xa9007bfd) /* without writing sp back, so that a sub has come first */
			READ_ONCE(j->popped) = SIGNED_BITS(code, 15, 7) * sizeof(u64);
		else if ((code & 0xffc003ff) == 0xd10003ff && READ_ONCE(j->popped) >= 0)
			return BITS(code, 10, 12) - j->popped;
	}
	return 0;
}

/* The VM keeps frame records. They lead from a leaf call to the Java frame that has made it. */
GLOBAL int find_leaf_caller(u32 slot)
{
	JAVA_WALK(slot, false);

	j->at = (struct position){unsigned_address(w->lr), w->sp, w->fp};
	if (w->exact && heap_of(slot, j->at.pc) < MAX_HEAPS && unsigned_address(user_word(w->fp + RETURN_ADDRESS)) != j->at.pc)
		return true;
	j->at.pc = w->pc;
#pragma nounroll
	for (int i = 0; i < MAX_NATIVE_HOPS; i++) {
		j->cursor = j->at.pc;
		if (j->at.fp < j->at.sp || !caller_below(slot, w, j->at.fp + FRAME_END, &j->at))
			return false;
		if (heap_of(slot, j->at.pc) < MAX_HEAPS) {
			j->at.sp += measure_native_frame(slot, j->cursor) - FRAME_END;
			return true;
		}
	}
	return false;
}
