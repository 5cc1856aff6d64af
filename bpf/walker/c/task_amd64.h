/* Where a user-space walk starts: the task's registers, as uprobes have left them. */
#pragma once

#include "mapping.h"
#include "state.h"

#define USER_CS 0x33
#define USER_SS 0x2b
#define SYSCALL_LENGTH 2
#define SYS_RT_SIGRETURN 15
#define SYS_EXECVE 59
#define SYS_BPF 321
#define SYS_EXECVEAT 322
#define RED_ZONE 128

#define PF_KTHREAD 0x200000

/* Where the kernel's signal frame keeps things, from its ucontext. */
#define UCONTEXT_STACK 16
#define UCONTEXT_STACK_FLAGS 24
#define UCONTEXT_STACK_SIZE 32
#define UCONTEXT_BP 120
#define UCONTEXT_SP 160
#define UCONTEXT_IP 168
#define UCONTEXT_CS 184
#define UCONTEXT_ALIGNMENT 64 /* which it owes to the saved FPU state above it */
#define MAX_SIGNAL_FRAME 16384
#define SS_KNOWN_FLAGS 0x80000003

/* The first slot of the page where uprobes single-step holds the uretprobe trampoline. */
#define XOL_SLOT_SIZE 128
#define TRAMPOLINE_SYSCALL_END 13
#define TRAMPOLINE_PUSHES 24

/* The registers lie at the top of the kernel stack, whose size and padding vary. Runs as sonde itself, within bpf(2). */
INLINE bool learn_registers_offset(u64 task)
{
	u64 stack = MEMBER(task, task_stack);

#pragma nounroll
	for (u64 size = 8192; size <= 65536; size *= 2) {
#pragma nounroll
		for (u64 padding = 0; padding <= 32; padding += 8) {
			u64 offset = size - padding - sizeof(struct registers);
			struct registers *r = (void *)(stack + offset);

			if (kernel_word((u64)&r->orig_ax) == SYS_BPF && (u16)kernel_word((u64)&r->cs) == USER_CS &&
			    (u16)kernel_word((u64)&r->ss) == USER_SS) {
				exchange.registers_offset = offset;
				return true;
			}
		}
	}
	return false;
}

INLINE u64 learnt_registers(u64 task)
{
	return MEMBER(task, task_stack) + exchange.registers_offset;
}

INLINE void read_registers_at(struct walk *w, u64 address)
{
	bpf_probe_read_kernel(&w->start.registers, sizeof(struct registers), (void *)address);
}

INLINE void read_task_registers(struct walk *w)
{
	read_registers_at(w, settings.have_task_registers ? bpf_task_pt_regs(bpf_get_current_task_btf()) : learnt_registers(w->task));
}

/* Notes the bounds of the stack that the thread was started on. A thread's own data lies above it. */
INLINE void find_own_stack(u32 slot, struct walk *w)
{
	w->start.own_stack_from = w->start.own_stack_to = 0;
	if (!settings.have_types)
		return;

	u64 top = MEMBER(w->task, task_leader) == w->task ? MEMBER(w->mm, mm_start_stack) : MEMBER(w->task, task_fsbase);

	if (find_vma(slot, top)) {
		w->start.own_stack_from = w->mapping.start;
		w->start.own_stack_to = top;
	}
	w->mapping.size = 0;
}

INLINE bool in_execve(struct walk *w)
{
	return w->start.registers.orig_ax == SYS_EXECVE || w->start.registers.orig_ax == SYS_EXECVEAT;
}

/* Returns the address that a uretprobe took from this place on the stack, or 0. */
GLOBAL u64 real_return_address(u64 pending, u64 place)
{
#pragma nounroll
	for (int i = 0; i < MAX_RETURNS && pending; i++) {
		if (MEMBER(pending, return_place) == place)
			return MEMBER(pending, return_address);
		pending = MEMBER(pending, return_next);
	}
	return 0;
}

/* Notes the pending uretprobes, and moves a task that is in the uprobes' page back to its own code. */
GLOBAL int undo_uprobes(u32 slot, u64 utask)
{
	WALK(slot, 0);
	struct registers *r = &w->start.registers;
	u64 page = MEMBER(MEMBER(w->mm, mm_xol_area), xol_address);

	if (!page)
		return 0;
	w->trampoline = page;
	w->returns = MEMBER(utask, utask_returns);
	if (r->ip - page <= TRAMPOLINE_SYSCALL_END && w->returns) {
		u64 sp = MEMBER(w->returns, return_place) + 8;

		if (sp - r->sp <= TRAMPOLINE_PUSHES) {
			r->sp = sp;
			r->ip = MEMBER(w->returns, return_address);
		}
	} else if (r->ip - page < PAGE_SIZE && MEMBER(utask, utask_active)) {
		u64 stepped = r->ip - MEMBER(utask, utask_xol_address);

		if (stepped < XOL_SLOT_SIZE)
			r->ip = MEMBER(utask, utask_probe_address) + stepped;
	}
	return 0;
}

/* Returns WALKING once the walk stands at the innermost frame. */
INLINE enum outcome start_at_registers(u32 slot, struct walk *w)
{
	struct registers *r = &w->start.registers;

	w->trampoline = ~0ULL;
	w->returns = 0;
	if (settings.have_types) {
		/* A kernel thread may have borrowed an address space. */
		if (w->task_flags & PF_KTHREAD)
			return NO_SPACE;
		/* Workers that the kernel starts within a process, as for io_uring, never run its code. */
		if (!r->ip && !r->sp)
			return NO_SPACE;
		if (w->utask)
			undo_uprobes(slot, w->utask);
		/* The registers are still the old program's, but the address space is the new one's. */
		if (in_execve(w) && !MEMBER(w->mm, mm_start_code))
			return IN_EXECVE;
	}
	if ((r->cs & 3) != 3)
		return NO_REGISTERS;
	if ((u16)r->cs != USER_CS)
		return NOT_64_BIT;
	/* That call ends its code, so the next instruction may be another function's. */
	if (r->orig_ax == SYS_RT_SIGRETURN)
		r->ip -= SYSCALL_LENGTH;
	w->pc = r->ip;
	w->sp = r->sp;
	w->bp = r->bp;
	w->exact = true;
	w->python.phase = PYTHON_UNSEEN;
	w->window_size = 0;
	return WALKING;
}

/* Without types, the caller has set the registers. */
INLINE enum outcome start_at_task(u32 slot, struct walk *w)
{
	if (settings.have_types)
		read_task_registers(w);
	return start_at_registers(slot, w);
}

/* Moves a walk that has just started past the return instruction that it stands at. */
INLINE void take_return(struct walk *w)
{
	struct registers *r = &w->start.registers;
	u64 caller = user_word(w->sp);

	r->ip = w->pc = caller == w->trampoline ? real_return_address(w->returns, w->sp) : caller;
	r->sp = w->sp += 8;
}
