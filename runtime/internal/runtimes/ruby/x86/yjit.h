/*
 * YJIT's code, which has no rules. One native frame runs any number of methods, and only Ruby's own code calls it.
 *
 * A control frame that the code has entered has an address in it, its jit_return. In the outermost of a run
 * of such frames that is the exit to C, which is among the first code that YJIT writes. So it gives away the region.
 *
 * A native frame saves three registers, and rbp only with --yjit-perf. It holds more while it calls the compiler, or makes a hash or a regular expression.
 */
#pragma once

#include "../frames.h"

#define YJIT_FRAME_BYTES 32
#define YJIT_SAVED_FRAME_POINTER 16
#define YJIT_KEEPS_FRAME_POINTERS (1ULL << 63)

/* These have the last byte of the code lowest. An exit pops rbx, r12 and r13, perhaps rbp twice, and returns. */
#define PLAIN_EXIT 0x5b415c415dc3ULL
#define FRAMED_EXIT 0x5b415c415d5d5dc3ULL
#define MAX_EXIT_BYTES 96

/* The instructions with which 3.1 starts a method's control frame, and stores its iseq. r13 is the frame. */
#define SUB_FRAME_FROM_R13 0x4983ed40
#define STORE_ISEQ_AT_R13 0x49894510
#define FRAME_SETUP_BYTES 64

/* For a walk that stands in generated code. Returns whether the innermost control frame is yet to be filled in, or has been left. */
GLOBAL int has_unfilled_frame(u32 slot)
{
	RUBY_WALK(slot, false);
	u8 *code = (u8 *)r->object;

	if (w->pc != w->registers.pc || !w->exact)
		return false;
	/* The frame of a C function is not the register's. */
	if (w->registers.r13 != r->innermost)
		return w->registers.r13 == r->innermost + r->build.frame_size;
	if (r->build.frame_size != MAX_FRAME_SIZE || bpf_probe_read_user(code, FRAME_SETUP_BYTES, (void *)w->pc))
		return false;

	u32 last = 0;

#pragma nounroll
	for (int i = 0; i < FRAME_SETUP_BYTES && last != SUB_FRAME_FROM_R13 && last != STORE_ISEQ_AT_R13; i++)
		last = last << 8 | code[i];
	return last == STORE_ISEQ_AT_R13;
}

/* Does for r->yjit_exit what find_yjit_exit says. With --yjit-stats, or after an exception, other instructions come first. */
GLOBAL u64 check_yjit_exit(u32 slot)
{
	RUBY_WALK(slot, 0);
	u8 *code = (u8 *)r->object;
	u64 last = 0;

	bpf_probe_read_user(code, MAX_EXIT_BYTES, (void *)r->yjit_exit);
#pragma nounroll
	for (int i = 0; i < MAX_EXIT_BYTES; i++) {
		last = last << 8 | code[i];
		if (last == FRAMED_EXIT)
			return r->yjit_exit | YJIT_KEEPS_FRAME_POINTERS;
		if (last << 16 == PLAIN_EXIT << 16)
			return r->yjit_exit;
	}
	return 0;
}

/* By default the region is no larger. */
#define YJIT_REACH (256ULL << 20)

/* Notes the jit_return of each frame in the batch. Returns whether one without has followed. */
GLOBAL int search_jit_returns(u32 slot)
{
	RUBY_WALK(slot, true);
	u64 at = 0;

#pragma nounroll
	for (int i = 0; i < BATCH_FRAMES && r->batch.from + at < r->batch.to; i++, at += r->build.frame_size) {
		struct control_frame *frame = WITHIN(struct control_frame, r->frames, at);
		u64 address = frame ? jit_return_of(r, frame) : 0;

		if (address)
			r->yjit_exit = address;
		else if (r->yjit_exit)
			return true;
	}
	return false;
}

/* Returns the exit's address, with YJIT_KEEPS_FRAME_POINTERS if that is so, or else 0. */
GLOBAL u64 find_yjit_exit(u32 slot)
{
	RUBY_WALK(slot, 0);

	r->yjit_exit = 0;
	r->batch = (struct range){r->innermost, r->innermost};
#pragma nounroll
	for (int i = 0; i <= MAX_DEPTH / BATCH_FRAMES; i++)
		if (r->batch.to >= r->stack_end || !fill_batch(slot, r->batch.to) || search_jit_returns(slot))
			return r->yjit_exit ? check_yjit_exit(slot) : 0;
	return 0;
}

GLOBAL int list_yjit(u32 slot)
{
	RUBY_WALK(slot, 0);
	u64 key = code_key(w, w->step.bias, 0), found = recall_code(key);

	if (!found) {
		found = find_yjit_exit(slot);
		if (!found)
			return 0;
		remember_code(key, found);
	}

	u64 exit = found & ~YJIT_KEEPS_FRAME_POINTERS, bias = w->step.bias;

	list_called_code(w, (struct range){exit - r->build.yjit_lead, exit + YJIT_REACH}, (struct range){bias + r->build.code_start, bias + r->build.code_end},
			 YJIT_FRAME_BYTES, found & YJIT_KEEPS_FRAME_POINTERS ? YJIT_SAVED_FRAME_POINTER : 0);
	return 0;
}
