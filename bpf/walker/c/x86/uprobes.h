/* What uprobes do to a task's registers on x86-64. */
#pragma once

#include "returns.h"

/* The first slot of the page where uprobes single-step holds the uretprobe trampoline. */
#define XOL_SLOT_SIZE 128
#define TRAMPOLINE_SYSCALL_END 13
#define TRAMPOLINE_PUSHES 24

/* Returns where the return address of the frame that ends at cfa was pushed. */
INLINE u64 return_place(u64 cfa)
{
	return cfa - sizeof(u64);
}

/* Moves a task that is in the uretprobe trampoline on to its caller. Returns whether it was there. */
INLINE bool leave_trampoline(struct walk *w, struct registers *r)
{
	if (r->pc - w->trampoline > TRAMPOLINE_SYSCALL_END || !w->returns)
		return false;

	u64 sp = MEMBER(w->returns, return_place) + sizeof(u64);

	if (sp - r->sp <= TRAMPOLINE_PUSHES) {
		r->sp = sp;
		r->pc = MEMBER(w->returns, return_address);
	}
	return true;
}

/* Returns where the return instruction leads at which some registers, in the kernel's memory, stand. */
INLINE u64 return_target(const struct registers *r)
{
	return user_word(kernel_word((u64)&r->sp));
}

/* Moves the registers past the return instruction that they stand at. */
INLINE void take_return(struct walk *w, struct registers *r)
{
	u64 caller = user_word(r->sp);

	r->pc = caller == w->trampoline ? real_return_address(w->returns, r->sp) : caller;
	r->sp += sizeof(u64);
}
