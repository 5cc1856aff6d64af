/* What uprobes do to a task's registers on arm64. */
#pragma once

#include "frame.h"
#include "returns.h"

/* The first slot of the page where uprobes single-step holds the uretprobe trampoline. A task stands at most one instruction into its own. */
#define XOL_SLOT_SIZE (INSTRUCTION_BYTES + 1)

/* The kernel knows a pending return by the stack pointer at the function's entry. */
INLINE u64 return_place(u64 cfa)
{
	return cfa;
}

/* Moves a task that is in the uretprobe trampoline on to its caller. Returns whether it was there. */
INLINE bool leave_trampoline(struct walk *w, struct registers *r)
{
	if (r->pc != w->trampoline || !w->returns)
		return false;
	r->pc = real_return_address(w->returns, r->sp) ?: r->pc;
	return true;
}

/* Returns where the return instruction leads at which some registers, in the kernel's memory, stand. */
INLINE u64 return_target(const struct registers *r)
{
	return unsigned_address(kernel_word((u64)&r->lr));
}

/* Moves the registers past the return instruction that they stand at. */
INLINE void take_return(struct walk *w, struct registers *r)
{
	u64 caller = unsigned_address(r->lr);

	r->pc = caller == w->trampoline ? real_return_address(w->returns, r->sp) : caller;
}
