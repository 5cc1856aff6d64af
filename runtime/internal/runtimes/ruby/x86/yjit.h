/*
 * What YJIT's code does on x86-64. A frame saves three registers, and rbp only with --yjit-perf.
 * It holds more while it calls the compiler, or makes a hash or a regular expression.
 */
#pragma once

#include "../vm.h"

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
