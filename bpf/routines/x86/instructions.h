/* What the tracking of tail calls must know of x86-64's instructions. */
#pragma once

#include "base.h"

typedef u8 opcode_t;

#define BREAKPOINT 0xcc
#define MAX_CALL_BYTES 8

/* The low bit of a jump's opcode negates the condition that the next three select. */
GLOBAL int sonde_jumps(u64 opcode, u64 flags)
{
	u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1, overflow = flags >> 11 & 1;
	u64 less = sign ^ overflow;
	u64 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 | (less | zero) << 7;

	return (holds >> (opcode >> 1 & 7) ^ opcode) & 1;
}
