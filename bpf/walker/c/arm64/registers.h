/* The user registers of a task on arm64. */
#pragma once

#include "shared.h"

#define MODE_MASK 0xf /* of pstate; a program's is 0 */
#define MODE_KERNEL 5
#define MODE_32_BIT 0x10
#define INSTRUCTION_BYTES 4
#define SYS_RT_SIGRETURN 139
#define SYS_EXECVE 221
#define SYS_BPF 280
#define SYS_EXECVEAT 281

/* The ABI has none, but Go keeps its frame pointer just below the stack pointer. */
#define RED_ZONE 16

/* The start of struct pt_regs, after which kernels have up to so many more bytes. */
#define MAX_REGISTERS_PADDING 64
struct registers {
	u64 x[29], fp, lr, sp, pc, pstate, orig_x0;
	s32 syscall;
	u32 unused;
};

/* Returns how many there are. */
INLINE u32 number_as_dwarf(const struct registers *r, u64 *to)
{
	__builtin_memcpy(to, r, 32 * sizeof(u64));
	return 32;
}

/* For a walk that starts from them. */
INLINE u64 link_register(const struct registers *r)
{
	return r->lr;
}

INLINE bool in_bpf_call(const struct registers *r)
{
	return r->syscall == SYS_BPF && r->x[8] == SYS_BPF && !(r->pstate & MODE_MASK);
}

INLINE bool in_execve(const struct registers *r)
{
	return r->syscall == SYS_EXECVE || r->syscall == SYS_EXECVEAT;
}

/* Makes check_registers refuse them. */
INLINE void forget_registers(struct registers *r)
{
	r->pstate = MODE_KERNEL;
}

/* Returns WALKING if a walk can start from them. */
INLINE enum outcome check_registers(struct registers *r)
{
	if (r->pstate & MODE_MASK)
		return NO_REGISTERS;
	if (r->pstate & MODE_32_BIT)
		return NOT_64_BIT;
	/* That call ends its code, so the next instruction may be another function's. */
	if (r->syscall == SYS_RT_SIGRETURN)
		r->pc -= INSTRUCTION_BYTES;
	return WALKING;
}
