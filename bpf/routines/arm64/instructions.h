/* What the tracking of tail calls must know of arm64's instructions. */
#pragma once

#include "base.h"

typedef u32 opcode_t;

#define BREAKPOINT 0xd42000a0
#define MAX_CALL_BYTES 4

/* These mark the codes of usym/code's conditions. The low bit of a code negates it. */
#define ON_ZERO 0x20
#define ON_BIT 0x80

/* For b.cond, three bits select the condition. */
INLINE u64 flags_hold(u64 selector, u64 flags)
{
	u64 negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1, overflow = flags >> 28 & 1;
	u64 at_least = negative ^ overflow ^ 1;
	u64 holds = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & ~zero) << 4 | at_least << 5 | (at_least & ~zero) << 6;

	return holds >> (selector & 7);
}

/* What is tested is a register for tbz and cbz, and the flags for b.cond. */
GLOBAL int sonde_jumps(u64 code, u64 tested)
{
	u64 selector = code >> 1, holds;

	if (code & ON_BIT)
		holds = ~tested >> (selector & 63);
	else if (code & ON_ZERO)
		holds = (selector & 1 ? tested : (u32)tested) == 0;
	else
		holds = flags_hold(selector, tested);
	return (holds ^ code) & 1;
}
