/* How Go leaves a goroutine's stack on x86-64. */
#pragma once

#include "goroutine.h"
#include "x86/frame.h"

/* The words in which a call of C notes its frame's depth, and the goroutine. */
#define NOTED_DEPTH 0
#define NOTED_GOROUTINE 8

INLINE u64 running_goroutine(struct walk *w)
{
	return sonde_thread_goroutine(w->step.thread_pointer);
}

/* Leaves the frame of the assembly that left the goroutine's stack at sp. Before Go 1.21 that has not saved rbp. */
INLINE enum outcome leave_switching_frame(u32 slot, struct walk *w, u64 sp, u64 saved_bp)
{
	return leave_frame(slot, w, sp + (saved_bp ?: RETURN_ADDRESS_BYTES), saved_bp);
}
