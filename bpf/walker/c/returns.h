/* The return addresses that the kernel's uretprobes have replaced with their trampoline. */
#pragma once

#include "state.h"

/* Returns the address that a uretprobe took from this place on the stack, or 0. */
GLOBAL u64 real_return_address(u64 pending, u64 place)
{
#pragma nounroll
	for (int i = 0; i < MAX_RETURNS && pending; i++) {
		if (MEMBER(pending, return_place) == place)
			return MEMBER(pending, return_address);
		pending = MEMBER(pending, return_next);
	}
	return 0;
}
