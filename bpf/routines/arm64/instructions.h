/* What the tracking of tail calls must know of arm64's instructions. */
#pragma once

#include "base.h"

typedef u32 opcode_t;

#define BREAKPOINT 0xd42000a0
#define MAX_CALL_BYTES 4

/* For b.cond, whose low bit negates the condition that the next three select. */
GLOBAL int sonde_jumps(u64 condition, u64 flags)
{
	u64 negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1, overflow = flags >> 28 & 1;
	u64 at_least = negative ^ overflow ^ 1;
	u64 holds = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & ~zero) << 4 | at_least << 5 | (at_least & ~zero) << 6;

	return (holds >> (condition >> 1 & 7) ^ condition) & 1;
}
