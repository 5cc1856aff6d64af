/* What every C file may need to know of x86-64. */
#pragma once

/* pthread_self() is less than this far below the thread pointer, in any C library. */
#define THREAD_RECORD_BYTES 1

/* The nth thread-local word, counting from 1, in words from the thread pointer. */
#define THREAD_LOCAL(n) (-(n))

/* What a go statement adds to the room at the top of a goroutine's stack. One for a thread that C made has none. */
#define TOP_FRAME_EXTRA 0

/* The processor keeps that order by itself. */
#define FENCE() asm volatile("" ::: "memory")

/* A program sets it by a system call, so the kernel's copy is the present one. */
#define THREAD_POINTER_LAGS false

/* The size of a struct stat. */
#define STAT_BYTES 144
