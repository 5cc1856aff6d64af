/* Thread-local variables, as glibc and musl lay them out on x86-64. */
#pragma once

#include "../vm.h"

#define THREAD_VECTOR 8
#define MAX_STATIC_BLOCKS 65536

/* Those of the files that a program starts with lie just below the thread pointer, and so go with it. */
INLINE bool is_static_thread_local(u64 thread_pointer, u64 address)
{
	return thread_pointer - address < MAX_STATIC_BLOCKS;
}

/* Does what __tls_get_addr does with the address of a module's number and an offset. */
INLINE u64 search_vector(const struct build *b, u64 thread_pointer, u64 index)
{
	u64 module_and_offset[2];

	bpf_probe_read_user(module_and_offset, sizeof(module_and_offset), (void *)index);
	return user_word(user_word(thread_pointer + THREAD_VECTOR) + module_and_offset[0] * b->vector_entry_size) + module_and_offset[1];
}

/*
 * Returns what the slot counts from. A library has an index, or a word with an offset from the thread pointer.
 * If it was opened too late for that, the word leads to an index. A program has neither.
 */
INLINE u64 thread_local_block(const struct build *b, u64 thread_pointer, u64 bias)
{
	s64 offset = b->tls_index ? bias + b->tls_index : b->tls_offset ? user_word(bias + b->tls_offset) : 0;

	return offset > 0 ? search_vector(b, thread_pointer, offset) : thread_pointer + offset;
}
