/* What every C file may need to know of x86-64. */
#pragma once

/* The nth thread-local word, counting from 1, in words from the thread pointer. */
#define THREAD_LOCAL(n) (-(n))

/* What Go leaves free at the top of a goroutine's stack. */
#define TOP_FRAME_BYTES 32

/* The processor keeps that order by itself. */
#define FENCE() asm volatile("" ::: "memory")
