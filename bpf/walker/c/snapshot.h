/*
 * Snapshots: what user space needs to finish a walk that the kernel cannot.
 *
 * A snapshot is several records with one provisional identity: the frames that interpreters have listed,
 * pages of the stack, the registers with the pending uretprobes, and last the frames found so far. It starts from
 * the task's own registers, since a full rule may need any of them, unless the walk has
 * already passed much of the stack.
 *
 * A page that cannot be read is not the stack's end, for a large frame may leave pages
 * untouched. Nor does the end make a read fail. So the end is worked out beforehand.
 *
 * Snapshots leave an eighth of the buffer to finished stacks. Once it is half full, only
 * processes that hold less than a sixteenth of it may add more.
 */
#pragma once

#include "mapping.h"
#include "store.h"
#include "task.h"

#include ARCH_HEADER(framed.h)
#include ARCH_HEADER(matchers.h)
#include ARCH_HEADER(signals.h)

#define PAGES_PER_CALL 32
#define MAX_COPY_CALLS 64
#define MAX_STACK_BYTES (MAX_COPY_CALLS * PAGES_PER_CALL * MIN_PAGE_SIZE)
#define MAX_FRAME_POINTER_HOPS 64
#define CODE_REACH 8192
#define CALLER_CODE_REACH 1024
#define SHARES 256
/* Snapshots for a missing table soon end, so they may be this much larger while the buffer has room. */
#define FIRST_EVENT_ALLOWANCE 8

struct share {
	u64 bytes;
	u64 until; /* the position in the buffer past which user space has read them all */
};

/* These only ration the buffer, so they need no order: a lost update, or a mixture of two, costs or allows one snapshot. */
ARRAY(sonde_shares, struct share, SHARES);

INLINE struct share *own_share(void)
{
	return element(&sonde_shares, (bpf_get_current_pid_tgid() >> 32) % SHARES);
}

INLINE u64 buffered(void)
{
	return bpf_ringbuf_query(&sonde_stacks, BPF_RB_AVAIL_DATA);
}

GLOBAL int has_room(void)
{
	struct share *share = own_share();

	if (!share)
		return false;
	if ((s64)(bpf_ringbuf_query(&sonde_stacks, BPF_RB_CONS_POS) - share->until) >= 0)
		share->bytes = 0;
	return buffered() < settings.buffer_bytes / 2 || share->bytes < settings.buffer_bytes / 16;
}

enum copy { COPY_DONE, COPY_MORE, COPY_FAILED };

GLOBAL int copy_page(u32 slot)
{
	WALK(slot, COPY_FAILED);
	u64 address = w->copy_from, size = MIN_PAGE_SIZE - address % MIN_PAGE_SIZE;

	if (address >= w->copy_to)
		return COPY_DONE;
	if (w->copied >= (buffered() < settings.buffer_bytes / 2 ? w->copy_limit : settings.max_snapshot_bytes)) {
		w->start.cut = true;
		return COPY_DONE;
	}
	if (size > w->copy_to - address)
		size = w->copy_to - address;
	OPAQUE(size);
	if (size > MIN_PAGE_SIZE)
		return COPY_FAILED;
	w->copy_from += size;
	if (bpf_probe_read_user(w->window, size, (void *)address))
		return COPY_MORE;
	w->copied += size;
	if (!w->interrupted_sp)
		find_signal_frame(w, address, size);
	w->memory = (struct memory_header){SNAPSHOT_MEMORY, size, w->start.identity, address};
	if (buffered() > settings.buffer_bytes - settings.buffer_bytes / 8 ||
	    bpf_ringbuf_output(&sonde_stacks, &w->memory, sizeof(w->memory) + size, BPF_RB_NO_WAKEUP))
		return COPY_FAILED;
	return COPY_MORE;
}

GLOBAL int copy_pages(u32 slot)
{
	enum copy copy = COPY_MORE;

#pragma nounroll
	for (int i = 0; i < PAGES_PER_CALL && copy == COPY_MORE; i++)
		copy = copy_page(slot);
	return copy;
}

/* Returns an address at or above the outermost frame of the stack that holds sp. */
INLINE u64 stack_end(u32 slot, struct walk *w, u64 sp)
{
	if (!settings.have_types)
		return sp + settings.max_snapshot_bytes;

	u64 arguments = MEMBER(w->mm, mm_start_stack) + 16;

	if (arguments - sp <= MAX_STACK_BYTES)
		return arguments;

#pragma unroll
	for (int i = 0; i < MAX_RUNTIME_STACKS; i++)
		if (holds(w->described.stacks[i], sp))
			return w->described.stacks[i].to;

	/* A thread's own data lies above its stack. */
	u64 thread = thread_pointer(w);
	u64 end = find_vma(slot, sp) ? w->mapping.start + w->mapping.size : sp + MAX_STACK_BYTES;

	return thread > sp && thread < end ? thread : end;
}

GLOBAL int copy_stack(u32 slot, u64 sp)
{
	WALK(slot, false);
	enum copy copy = COPY_MORE;

	/* An epilogue's rules still point at registers that it has popped. */
	w->copy_from = (sp - RED_ZONE) & ~7ULL;
	w->copy_to = stack_end(slot, w, sp);
#pragma nounroll
	for (int i = 0; i < MAX_COPY_CALLS && copy == COPY_MORE; i++)
		copy = copy_pages(slot);
	return copy != COPY_FAILED;
}

/* Returns where a chain of frame pointers goes on in another stack, or 0. */
GLOBAL u64 chained_stack(u64 fp, u64 sp, u64 end)
{
#pragma nounroll
	for (int hop = 0; hop < MAX_FRAME_POINTER_HOPS; hop++) {
		if (fp - sp >= end - sp)
			return fp && user_word(fp) - fp - 1 < settings.max_snapshot_bytes ? fp : 0;
		fp = user_word(fp);
	}
	return 0;
}

/* Code without frame pointers may leave a list's node in that register, and the heap would be copied as a stack. */
GLOBAL int has_return_address(u32 slot, u64 fp)
{
	if (!settings.have_types)
		return true;

	u64 vma = find_vma(slot, user_word(fp + sizeof(u64)) & settings.code_address_mask);

	return vma && MEMBER(vma, vma_flags) & VM_EXEC;
}

/* Returns a place in the stack where the walk goes on after the one just copied, or 0. */
GLOBAL u64 next_stack(u32 slot)
{
	WALK(slot, 0);
	u64 known = w->interrupted_sp ?: w->start.saved_sp;

	if (known)
		return known;

	/* A frame record of Go's may start a word below the stack pointer. */
	u64 fp = chained_stack(w->start.fp, w->start.sp - sizeof(u64), w->copy_to);

	return fp && has_return_address(slot, fp) ? fp : 0;
}

/* Generated code has no file from which user space could read it to find a frame's size. */
GLOBAL int copy_generated_code(u32 slot, u64 pc, u64 reach)
{
	WALK(slot, false);
	u64 vma = pc ? find_vma(slot, pc) : 0;

	if (!vma || !(MEMBER(vma, vma_flags) & VM_EXEC))
		return true;

	u64 end = w->mapping.start + w->mapping.size;

	w->copy_from = pc - w->mapping.start > reach ? (pc - reach) & ~7ULL : w->mapping.start;
	w->copy_to = end - pc > reach ? (pc + reach) & ~7ULL : end;
	return copy_pages(slot) != COPY_FAILED;
}

/* The start of a compiled pattern may be far from the pc. User space looks for it in whole pages. */
GLOBAL int copy_matcher_start(u32 slot)
{
	WALK(slot, false);
	u64 code = w->doubtful[0] ?: w->doubts > 1 ? w->doubtful[1] : 0;
	u64 entry = w->matcher ?: code ? find_matcher(slot, w, code) : 0;

	w->copy_from = (entry - MATCHER_HEADER_BYTES) & -MIN_PAGE_SIZE;
	w->copy_to = (entry + MATCHER_PROLOGUE_BYTES + MIN_PAGE_SIZE) & -MIN_PAGE_SIZE;
	return !entry || copy_pages(slot) != COPY_FAILED;
}

INLINE bool copy_stacks(u32 slot, struct walk *w)
{
	w->copy_from = w->described.data.from;
	w->copy_to = w->described.data.to;
	w->copied = w->interrupted_sp = 0;
	if (copy_pages(slot) == COPY_FAILED || !copy_stack(slot, w->start.sp))
		return false;

	u64 other = next_stack(slot);

	if (!other)
		return true;
	w->copied = 0;
	return copy_stack(slot, other);
}

INLINE bool send_framed(struct walk *w)
{
	u64 size = w->framed * sizeof(u64);

	OPAQUE(size);
	w->memory = (struct memory_header){SNAPSHOT_FRAMED, size, w->start.identity};
	return !size || (size <= MIN_PAGE_SIZE && !bpf_ringbuf_output(&sonde_stacks, &w->memory, sizeof(w->memory) + size, BPF_RB_NO_WAKEUP));
}

INLINE bool send_listed(struct walk *w)
{
	u64 size = w->runtimes.listed * sizeof(struct frame);

	OPAQUE(size);
	w->listed_header = (struct memory_header){SNAPSHOT_LISTED, size, w->start.identity};
	return !size || (size <= sizeof(w->listed) &&
			 !bpf_ringbuf_output(&sonde_stacks, &w->listed_header, sizeof(w->listed_header) + size, BPF_RB_NO_WAKEUP));
}

GLOBAL int send_registers(u32 slot)
{
	WALK(slot, false);
	u64 pending = w->returns, n;

#pragma nounroll
	for (n = 0; n < MAX_RETURNS && pending; n++) {
		w->pending[n].place = MEMBER(pending, return_place);
		w->pending[n].address = MEMBER(pending, return_address);
		pending = MEMBER(pending, return_next);
	}
	find_own_stack(slot, w);
	w->start.kind = SNAPSHOT_REGISTERS;
	w->start.returns = n;
	w->start.trampoline = w->trampoline;
	w->start.in_execve = in_execve(&w->registers);
	w->start.asked = w->runtimes.asked;
	w->start.broken = w->runtimes.broken;
	w->start.known_registers = w->start.walked ? 0 : number_as_dwarf(&w->registers, w->start.registers);
	n = READ_ONCE(w->start.returns);
	return n <= MAX_RETURNS &&
	       !bpf_ringbuf_output(&sonde_stacks, &w->start, sizeof(w->start) + n * sizeof(w->pending[0]), BPF_RB_NO_WAKEUP);
}

/* Chooses where user space's walk is to start. The runtimes then add what they know of that place. */
INLINE void start_snapshot(struct walk *w, enum outcome outcome)
{
	struct registers *r = &w->registers;
	bool resumes = outcome != ASK_RULE && w->sp - r->sp >= settings.max_snapshot_bytes / 2 && w->header.depth;

	w->described = (struct described_stacks){};
	w->start.cut = false;
	w->start.saved_sp = 0;
	/* The frame at pc has been noted already if its mapping was found. */
	w->start.walked = resumes ? w->header.depth - (w->mapping.size && w->mapping.executable) : 0;
	w->start.exact = !resumes || w->exact;
	w->start.pc = resumes ? w->pc : r->pc;
	w->start.sp = resumes ? w->sp : r->sp;
	w->start.fp = resumes ? w->fp : r->fp;
}

/* Returns the provisional identity, or 0 if there was no room. */
GLOBAL u64 send_snapshot(u32 slot, enum outcome outcome)
{
	WALK(slot, 0);
	u64 identity = w->start.identity = provisional_identity(slot, w);

	w->copied = 0;
	w->copy_limit = (u64)settings.max_snapshot_bytes * (outcome == ASK_TABLE ? FIRST_EVENT_ALLOWANCE : 1);

	u64 hash = w->hash;
	bool sent = send_framed(w) && send_listed(w);

	if (settings.have_types)
		check_perf_map(slot);
#pragma nounroll
	for (int i = 0; i < MAX_DOUBTS && i < w->doubts && sent; i++)
		sent = copy_generated_code(slot, w->doubtful[i], i ? CALLER_CODE_REACH : CODE_REACH);
	sent = sent && copy_matcher_start(slot) && copy_stacks(slot, w) && send_registers(slot) && !send_stack(w, identity, outcome, BPF_RB_FORCE_WAKEUP);

	struct share *share = own_share();

	w->hash = hash;
	/* User space may be about to say that a mapping is not what it seemed. */
	w->found = 0;
	if (share)
		*share = (struct share){share->bytes + w->copied, bpf_ringbuf_query(&sonde_stacks, BPF_RB_PROD_POS)};
	return sent ? identity : 0;
}
