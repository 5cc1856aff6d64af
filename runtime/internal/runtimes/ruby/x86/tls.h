/* Thread-local variables, as glibc lays them out on x86-64. */
#pragma once

#include "../vm.h"

#define THREAD_VECTOR 8
#define VECTOR_ENTRY_SIZE 16
#define MAX_STATIC_BLOCKS 65536

/* Those of the files that a program starts with lie just below the thread pointer, and so go with it. */
INLINE bool is_static_thread_local(u64 thread_pointer, u64 address)
{
	return thread_pointer - address < MAX_STATIC_BLOCKS;
}

/* Does what __tls_get_addr does with the address of a module's number and an offset. */
INLINE u64 thread_local_address(u64 thread_pointer, u64 index)
{
	u64 module_and_offset[2];

	bpf_probe_read_user(module_and_offset, sizeof(module_and_offset), (void *)index);
	return user_word(user_word(thread_pointer + THREAD_VECTOR) + module_and_offset[0] * VECTOR_ENTRY_SIZE) + module_and_offset[1];
}
