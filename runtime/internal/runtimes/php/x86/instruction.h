#pragma once

#include "state.h"

/* Where GCC's builds keep the instruction that runs. It is stored in the call only before something may ask for it. */
INLINE u64 running_instruction(const struct registers *registers)
{
	return registers->r15;
}
