/* The lengths of instructions, of the kinds that HotSpot's compilers make. Code is a word, with the first byte lowest. */
#pragma once

#define MAX_PREFIXES 4

/* Sets of opcodes, with a bit for each: those with a ModRM byte, and those that a constant of either size follows. */
#define IS_AMONG(opcode, a, b, c, d) (((opcode) < 128 ? (opcode) < 64 ? a : b : (opcode) < 192 ? c : d) >> (opcode) % 64 & 1)
#define IS_PREFIX(opcode) IS_AMONG(opcode, 0x4040404000000000, 0x000000f00000ffff, 0, 0x000d000000000000)
#define HAS_OPERANDS(opcode) IS_AMONG(opcode, 0x0f0f0f0f0f0f0f0f, 0x00000a0800000000, 0x000000000000ffff, 0xc0c00000ff0f00c3)
#define HAS_BYTE(opcode) IS_AMONG(opcode, 0x1010101010101010, 0xffff0c0000000000, 0x00ff010000000009, 0x0000080f00000043)
#define HAS_LONG(opcode) IS_AMONG(opcode, 0x2020202020202020, 0x0000030000000000, 0xff00020000000002, 0x0000030000000080)
/* The same after an escape. */
#define ESCAPED_LACKS_OPERANDS(opcode) IS_AMONG(opcode, 0x0002000000000820, 0x0080000000000000, 0x000000040000ffff, 0x000000000000ff00)
#define ESCAPED_HAS_BYTE(opcode) IS_AMONG(opcode, 0, 0x000f000000000000, 0x0400101000000000, 0x0000000000000074)

/* Returns the length of the operands that start with a ModRM byte. */
INLINE u64 operand_bytes(u64 code)
{
	u8 mod = code >> 6 & 3, has_index = mod != 3 && (code & 7) == 4, base = code >> 8 * has_index & 7;

	return 1 + has_index + (mod == 1) + 4 * (mod == 2 || (mod == 0 && base == 5));
}

/* These two return the length of an instruction from its opcode on. */
INLINE u64 plain_bytes(u64 code, bool is_short, bool is_wide)
{
	u8 opcode = code;
	bool tests = (code & 0x38fe) == 0xf6; /* with a constant */
	u64 length = 1 + (HAS_OPERANDS(opcode) ? operand_bytes(code >> 8) : 0);

	if ((opcode & 0xfc) == 0xa0 || ((opcode & 0xf8) == 0xb8 && is_wide))
		return length + sizeof(u64);
	if (HAS_LONG(opcode) || (tests && opcode & 1))
		return length + (is_short ? sizeof(u16) : sizeof(u32));
	return length + (HAS_BYTE(opcode) || tests);
}

INLINE u64 escaped_bytes(u64 code, u8 map)
{
	u8 opcode = code;

	if (map != 1)
		return 1 + operand_bytes(code >> 8) + (map == 3);
	if (ESCAPED_LACKS_OPERANDS(opcode))
		return (opcode & 0xf0) == 0x80 ? 1 + sizeof(u32) : 1;
	return 1 + operand_bytes(code >> 8) + ESCAPED_HAS_BYTE(opcode);
}

INLINE u64 instruction_bytes(u64 code)
{
	u64 prefixes = 0;
	bool is_short = false, is_wide = false;

#pragma nounroll
	for (; prefixes < MAX_PREFIXES && IS_PREFIX((u8)code); prefixes++, code >>= 8) {
		is_short |= (u8)code == 0x66;
		is_wide = (code & 0xf8) == 0x48;
	}

	u8 first = code, second = code >> 8, map = second == 0x38 ? 2 : second == 0x3a ? 3 : 1, escape = 1 + (map != 1);

	if (first == 0xc5)
		map = 1, escape = 2;
	else if (first == 0xc4 || first == 0x62)
		map = second & 7, escape = first == 0xc4 ? 3 : 4;
	else if (first != 0x0f)
		return prefixes + plain_bytes(code, is_short, is_wide);
	return prefixes + escape + escaped_bytes(code >> 8 * escape, map);
}
