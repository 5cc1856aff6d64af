/* LuaJIT's virtual machine on x86-64, with 64-bit references: vm_x64.dasc and lj_frame.h in its source. */
#pragma once

#include "runtime.h"

/* What each entry into the machine puts on the stack. The interpreter's stack pointer is its address. */
struct machine_frame {
	u64 scratch;
	s32 results; /* if negative, it runs C code with protection, and this is where the Lua stack then ended */
	s32 error_function;
	u64 state, saved_pc, previous;
	u64 r14, r15, bx, fp, return_address;
};

/* A scan stops at the second word. */
#define CANDIDATE_OFFSET __builtin_offsetof(struct machine_frame, results)
#define CANDIDATE_STATE 1
#define CANDIDATE_PREVIOUS 3

/* More than a trace spills, and then saves as it exits. */
#define TRACE_FRAME_BYTES 4096

/* The interpreter's own registers. */
#define BASE_REGISTER(w) ((w)->registers.dx)
#define PC_REGISTER(w) ((w)->registers.bx)

/* Returns where the interpreter goes on after a call that it has made. On a trace this is a saved register. */
INLINE u64 callee_return_address(u64 frame)
{
	return user_word(frame - sizeof(u64));
}

/* Returns where a trace goes on after a call that it has made. Its entry has saved two more registers. */
INLINE u64 trace_return_address(u64 frame, u32 stack_bytes)
{
	return callee_return_address(frame - 2 * sizeof(u64) - stack_bytes);
}

/* Around the simplest calls, the base is kept in rbp and not stored in the state. It is moved back at once, or after one instruction. */
INLINE bool keeps_base_in_fp(u64 return_address)
{
	const u64 mov_rdx_rbp = 0xea8948, code = user_word(return_address);

	return (code & 0xffffff) == mov_rdx_rbp || (code >> 32 & 0xffffff) == mov_rdx_rbp;
}

/*
 * Returns how much of a machine frame is on the stack at an instruction of an entry or an exit. It is opened by
 * "push rbp; push rbx; push r15; push r14; sub rsp, 40", and closed in reverse.
 */
INLINE u32 opened_bytes(u64 pc)
{
	u32 code = user_word(pc);

	if (code == 0x57415355 || (u8)code == 0xc3)
		return 8;
	if (code == 0x41574153 || (u16)code == 0xc35d)
		return 16;
	if (code == 0x56415741 || (code & 0xffffff) == 0xc35d5b)
		return 24;
	if (code == 0x83485641 || code == 0x5d5b5f41)
		return 32;
	return code == 0x28ec8348 || code == 0x5f415e41 ? 40 : sizeof(struct machine_frame);
}

/* For an interrupted machine frame that its state does not point at, which is left as a native one. */
INLINE void list_unlinked_frame(struct walk *w)
{
	u32 bytes = opened_bytes(w->pc);

	list_code_rule(w, (struct range){w->pc, w->pc + 1}, MAKE_RULE(RULE_SP, bytes, bytes > 8 ? 16 : 0, 0));
}
