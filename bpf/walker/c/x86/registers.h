/* The user registers of a task on x86-64. */
#pragma once

#include "shared.h"

#define USER_CS 0x33
#define USER_SS 0x2b
#define SYSCALL_LENGTH 2
#define SYS_RT_SIGRETURN 15
#define SYS_EXECVE 59
#define SYS_BPF 321
#define SYS_EXECVEAT 322

/* How far below the stack pointer a function may keep things. */
#define RED_ZONE 128

/* How much may lie above them on the kernel's stack. */
#define MAX_REGISTERS_PADDING 32

/* struct pt_regs. On every processor, three of its members are called pc, sp and fp. */
struct registers {
	u64 r15, r14, r13, r12, fp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	u64 orig_ax, pc, cs, flags, sp, ss;
};

/* Returns how many there are. */
INLINE u32 number_as_dwarf(const struct registers *r, u64 *to)
{
	to[0] = r->ax, to[1] = r->dx, to[2] = r->cx, to[3] = r->bx, to[4] = r->si, to[5] = r->di, to[6] = r->fp, to[7] = r->sp;
	to[8] = r->r8, to[9] = r->r9, to[10] = r->r10, to[11] = r->r11, to[12] = r->r12, to[13] = r->r13, to[14] = r->r14, to[15] = r->r15;
	return 16;
}

/* There is none. */
INLINE u64 link_register(const struct registers *r)
{
	return 0;
}

INLINE bool in_bpf_call(const struct registers *r)
{
	return r->orig_ax == SYS_BPF && (u16)r->cs == USER_CS && (u16)r->ss == USER_SS;
}

INLINE bool in_execve(const struct registers *r)
{
	return r->orig_ax == SYS_EXECVE || r->orig_ax == SYS_EXECVEAT;
}

/* Makes check_registers refuse them. */
INLINE void forget_registers(struct registers *r)
{
	r->cs = 0;
}

/* Returns WALKING if a walk can start from them. */
INLINE enum outcome check_registers(struct registers *r)
{
	if ((r->cs & 3) != 3)
		return NO_REGISTERS;
	if ((u16)r->cs != USER_CS)
		return NOT_64_BIT;
	/* That call ends its code, so the next instruction may be another function's. */
	if (r->orig_ax == SYS_RT_SIGRETURN)
		r->pc -= SYSCALL_LENGTH;
	return WALKING;
}
