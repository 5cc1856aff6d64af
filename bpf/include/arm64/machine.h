/* What every C file may need to know of arm64. */
#pragma once

#define ORDERED_ADD(place, amount) ATOMIC_ADD(place, amount)

/* The nth thread-local word, counting from 1, in words from the thread pointer. The C library has the first two. */
#define THREAD_LOCAL(n) ((n) + 1)

/* What Go leaves free at the top of a goroutine's stack. */
#define TOP_FRAME_BYTES 48
