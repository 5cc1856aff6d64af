/* Where a user-space walk starts: the task's registers, as uprobes have left them. */
#pragma once

#include "mapping.h"
#include "state.h"
#include "store.h"

#include ARCH_HEADER(uprobes.h)

#define PF_KTHREAD 0x200000

INLINE void read_registers_at(struct walk *w, u64 address)
{
	bpf_probe_read_kernel(&w->registers, sizeof(w->registers), (void *)address);
}

/* The registers lie at the top of the kernel stack, whose size and padding vary. Runs as sonde itself, within bpf(2). */
INLINE bool learn_registers_offset(u64 task)
{
	u64 stack = MEMBER(task, task_stack);
	struct registers found;

#pragma nounroll
	for (u64 size = 8192; size <= 65536; size *= 2) {
#pragma nounroll
		for (u64 padding = 0; padding <= MAX_REGISTERS_PADDING; padding += 8) {
			u64 offset = size - padding - sizeof(found);

			bpf_probe_read_kernel(&found, sizeof(found), (void *)(stack + offset));
			if (in_bpf_call(&found)) {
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

	u64 top = MEMBER(w->task, task_leader) == w->task ? MEMBER(w->mm, mm_start_stack) : thread_pointer(w);

	if (find_vma(slot, top)) {
		w->start.own_stack_from = w->mapping.start;
		w->start.own_stack_to = top;
	}
	w->mapping.size = 0;
}

/* Notes the pending uretprobes, and moves a task that is in the uprobes' page back to its own code. */
GLOBAL int undo_uprobes(u32 slot, u64 utask)
{
	WALK(slot, 0);
	struct registers *r = &w->registers;
	u64 page = MEMBER(MEMBER(w->mm, mm_xol_area), xol_address);

	if (!page)
		return 0;
	w->trampoline = page;
	w->returns = MEMBER(utask, utask_returns);
	if (!leave_trampoline(w, r) && r->pc - page < settings.page_size && MEMBER(utask, utask_active)) {
		u64 stepped = r->pc - MEMBER(utask, utask_xol_address);

		if (stepped < XOL_SLOT_SIZE)
			r->pc = MEMBER(utask, utask_probe_address) + stepped;
	}
	return 0;
}

/* Returns WALKING once the walk stands at the innermost frame, or at its caller's if the request is for a return. */
INLINE enum outcome start_at_registers(u32 slot, struct walk *w, u64 request)
{
	struct registers *r = &w->registers;

	w->trampoline = ~0ULL;
	w->returns = 0;
	if (settings.have_types) {
		/* A kernel thread may have borrowed an address space. */
		if (w->task_flags & PF_KTHREAD)
			return NO_SPACE;
		/* Workers that the kernel starts within a process, as for io_uring, never run its code. */
		if (!r->pc && !r->sp)
			return NO_SPACE;
		if (w->utask)
			undo_uprobes(slot, w->utask);
		/* The registers are still the old program's, but the address space is the new one's. */
		if (in_execve(r) && !MEMBER(w->mm, mm_start_code))
			return IN_EXECVE;
	}

	enum outcome outcome = check_registers(r);

	if (outcome != WALKING)
		return outcome;
	r->pc -= REQUEST_PASSED_CODE(request);
	r->sp += 8 * REQUEST_PASSED_WORDS(request);
	if (REQUEST_AT_RETURN(request))
		take_return(w, r);
	w->pc = w->start.pc = r->pc;
	w->sp = r->sp;
	w->fp = r->fp;
	w->lr = link_register(r);
	w->exact = true;
	w->window_size = 0;
	w->runtimes = (struct runtime_progress){.compilers = exchange.compilers};
	w->interpreter_frame = (struct range){};
	return WALKING;
}

/* Without types, the caller has set the registers. */
INLINE enum outcome start_at_task(u32 slot, struct walk *w, u64 request)
{
	if (settings.have_types)
		read_task_registers(w);
	return start_at_registers(slot, w, request);
}
