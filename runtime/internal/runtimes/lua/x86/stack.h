/* On x86-64 a call is made with the stack aligned, so return addresses lie at every other word. */
#pragma once

#define STACK_ALIGNMENT 16

/* Returns the place of the return address of a call that was made, or will be, with this stack pointer. */
INLINE u64 first_return_slot(u64 sp)
{
	return (sp & -STACK_ALIGNMENT) - sizeof(u64);
}
