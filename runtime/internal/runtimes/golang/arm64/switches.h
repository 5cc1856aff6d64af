/* How Go leaves a goroutine's stack on arm64. */
#pragma once

#include "arm64/frame.h"
#include "goroutine.h"

/* The words in which a call of C notes the goroutine, and its frame's depth. */
#define NOTED_GOROUTINE 0
#define NOTED_DEPTH 8

#define G_REGISTER 28
#define SWITCHING_FRAME_BYTES 16

INLINE u64 running_goroutine(struct walk *w)
{
	return sonde_held_goroutine(w->step.thread_pointer, w->registers.x[G_REGISTER], w->registers.sp);
}

/* Leaves the frame of the assembly that left the goroutine's stack at sp. Its record starts a word below that. */
INLINE enum outcome leave_switching_frame(u32 slot, struct walk *w, u64 sp, u64 unused)
{
	return leave_frame(slot, w, sp + SWITCHING_FRAME_BYTES, SAVED(RECORD_BELOW_CFA, SWITCHING_FRAME_BYTES + 8));
}
