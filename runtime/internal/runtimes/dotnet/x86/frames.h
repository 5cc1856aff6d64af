/*
 * The rule for leaving a frame of managed code on x86-64.
 *
 * Each function has unwind codes in Windows's format, which describe its prologue. An epilogue has none, and is
 * known by its instructions. The codes may be on a page that the process has not touched. The prologue has run,
 * so it is then decoded instead: the JIT and the compiler of precompiled code make it of a few kinds of instruction.
 */
#pragma once

#include "../layout.h"

#include ARCH_HEADER(frame.h)

#define RBP 5
#define MAX_PROLOGUE_STEPS 32
#define MAX_POPS 8
#define MAX_STUB_PUSHES 4

enum unwind_code { PUSH, ALLOCATE_LARGE, ALLOCATE_SMALL, SET_FRAME, SAVE, SAVE_FAR, SAVE_XMM = 8, SAVE_XMM_FAR, SET_FRAME_LARGE = 11 };

/* Instructions as they lie in memory, the first byte lowest. */
#define PUSH_RBP 0x55
#define POP_RBP 0x5d
#define RET 0xc3
#define CALL 0xe8
#define JMP 0xe9
#define CALL_BY_RIP 0x15ff
#define JMP_BY_RIP 0x25ff
#define VZEROUPPER 0x77f8c5
#define SUB_BYTE_RSP 0xec8348
#define SUB_LONG_RSP 0xec8148
#define MOV_RSP_RBP 0xec8b48
#define MOV_R11_RSP 0xe38b49
#define LEA_RSP_RBP 0x242c8d48
#define LEA_BYTE_RSP_RBP 0x246c8d48
#define LEA_LONG_RSP_RBP 0x24ac8d48
#define LEA_LONG_RSP_R11 0x249c8d4c
#define LOAD_BY_RBP_RAX 0x00458b48

#define FIRST_THREE(code) ((code) & 0xffffff)

enum progress { FAILED, ENDED, GOES_ON };

/* Returns the target of the direct call that ends at an address, or 0. */
INLINE u64 called_before(u64 address)
{
	u64 code = user_word(address - sizeof(u64));

	return (u8)(code >> 24) == CALL ? address + ((s64)code >> 32) : 0;
}

/* A stub only ever jumps on. Some push a few words first, of which none is a return address. */
GLOBAL u32 stub_rule(u64 sp)
{
#pragma nounroll
	for (u64 words = 0; words < MAX_STUB_PUSHES; words++)
		if (follows_call(user_word(sp + 8 * words)))
			return MAKE_RULE(RULE_SP, 8 * words + 8, 0, 0);
	return RULE_ASK;
}

INLINE void start_frame(struct dotnet_walk *d, u32 at)
{
	d->frame_bytes = d->above_saved_fp = d->by_fp = d->saves_fp = d->probes = 0;
	d->at = at;
}

INLINE u32 frame_rule(struct dotnet_walk *d)
{
	u32 size = d->frame_bytes + 8, saved_fp = d->saves_fp ? d->above_saved_fp + 16 : 0;

	if (size < 8 || size >= 8 * 65536 || saved_fp >= 8 * 256)
		return RULE_ASK;
	return MAKE_RULE(d->by_fp ? RULE_BP : RULE_SP, size, saved_fp, 0);
}

/* For a walk from the innermost word of the frame to the outermost. */
INLINE void pass_word(struct dotnet_walk *d, bool is_fp)
{
	d->frame_bytes += 8;
	d->above_saved_fp = is_fp ? 0 : d->above_saved_fp + 8;
	d->saves_fp |= is_fp;
}

INLINE void pass_bytes(struct dotnet_walk *d, s32 bytes)
{
	d->frame_bytes += bytes;
	d->above_saved_fp += bytes;
}

/* A jump ends an epilogue if it leaves the function. Through a register, it says so by a prefix that it does not need. */
GLOBAL int decode_epilogue(u32 slot, u64 pc)
{
	DOTNET_WALK(slot, FAILED);
	u64 code = bytes_at(d, d->at);
	bool extended = (u8)code == 0x41;

	if ((code >> 8 * extended & 0xf8) == 0x58) {
		pass_word(d, (u8)code == POP_RBP);
		d->at += 1 + extended;
		return GOES_ON;
	}
	if ((u8)code == JMP)
		return holds((struct range){d->function.begin, d->function.end}, pc - d->base + d->at + 5 + (s32)(code >> 8)) ? FAILED : ENDED;
	/* Nothing else pops. */
	return d->at || (u8)code == RET || (u16)code == JMP_BY_RIP || (code & 0x38fff8) == 0x20ff48 ? ENDED : FAILED;
}

/* Returns RULE_ASK if the frame is still whole at a pc. */
GLOBAL u32 epilogue_rule(u32 slot, u64 pc)
{
	DOTNET_WALK(slot, RULE_ASK);
	enum progress progress = GOES_ON;

	/* The thread is at a fault on its first instruction in this page, or has yet to return to that. */
	if (!read_bytes(d, pc, 32)) {
		d->lasts = false;
		return RULE_ASK;
	}
	start_frame(d, 0);
#pragma nounroll
	for (int i = 0; i <= MAX_POPS && progress == GOES_ON; i++)
		progress = decode_epilogue(slot, pc);
	return progress == ENDED ? frame_rule(d) : RULE_ASK;
}

/* The codes are in the reverse order of their instructions, and each starts with the offset at which its own ends. */
GLOBAL int decode_unwind_code(u32 slot, u32 offset)
{
	DOTNET_WALK(slot, FAILED);

	if (d->at >= 4 + 2 * d->bytes[2])
		return ENDED;

	u64 code = bytes_at(d, d->at), operand = code >> 12 & 15, slots = 1;
	s32 allocated = 0, frame_offset = -1;

	switch (code >> 8 & 15) {
	case PUSH:
		break;
	case ALLOCATE_SMALL:
		allocated = 8 * operand + 8;
		break;
	case ALLOCATE_LARGE:
		allocated = operand ? (s32)(code >> 16) : 8 * (u16)(code >> 16);
		slots = operand ? 3 : 2;
		break;
	case SET_FRAME:
		frame_offset = d->bytes[3] / 16 * 16;
		break;
	case SET_FRAME_LARGE:
		frame_offset = (s32)(code >> 16) * 16;
		slots = 3;
		break;
	case SAVE:
	case SAVE_XMM:
		slots = 2;
		break;
	case SAVE_FAR:
	case SAVE_XMM_FAR:
		slots = 3;
		break;
	default:
		return FAILED;
	}
	d->at += 2 * slots;
	if ((u8)code > offset)
		return GOES_ON;
	if ((code >> 8 & 15) == PUSH)
		pass_word(d, operand == RBP);
	pass_bytes(d, allocated);
	if (frame_offset >= 0) {
		d->frame_bytes = -frame_offset;
		d->by_fp = true;
	}
	return GOES_ON;
}

/* A frame of a page or more is probed by a call, and its end is meanwhile in r11. */
GLOBAL int decode_prologue(u32 slot, u32 offset)
{
	DOTNET_WALK(slot, FAILED);
	u64 code = bytes_at(d, d->at);
	bool extended = (u8)code == 0x41;

	if (d->at >= offset)
		return ENDED;
	/* Code that is entered in the middle of a loop starts so. Only its unwind codes have the size of the frame that it takes over. */
	if (!(u32)code || (!d->at && (u32)code == LOAD_BY_RBP_RAX))
		return FAILED;
	if ((code >> 8 * extended & 0xf8) == 0x50) {
		if ((u8)code == PUSH_RBP) {
			d->above_saved_fp = d->frame_bytes;
			d->saves_fp = true;
		}
		d->frame_bytes += 8;
		d->at += 1 + extended;
	} else if (FIRST_THREE(code) == SUB_BYTE_RSP) {
		d->frame_bytes += (s8)(code >> 24);
		d->at += 4;
	} else if (FIRST_THREE(code) == SUB_LONG_RSP) {
		d->frame_bytes += (s32)(code >> 24);
		d->at += 7;
	} else if ((u32)code == LEA_LONG_RSP_R11) {
		d->probes = true;
		d->probed_bytes = -(s32)(code >> 32);
		d->at += 8;
	} else if (d->probes && ((u8)code == CALL || (u16)code == CALL_BY_RIP)) {
		d->at += (u8)code == CALL ? 5 : 6;
	} else if (d->probes && FIRST_THREE(code) == MOV_R11_RSP) {
		d->probes = false;
		d->frame_bytes += d->probed_bytes;
		d->at += 3;
	} else if (FIRST_THREE(code) == VZEROUPPER) {
		d->at += 3;
	} else {
		s32 above = (u32)code == LEA_BYTE_RSP_RBP ? (s8)(code >> 32) : (u32)code == LEA_LONG_RSP_RBP ? (s32)(code >> 32) : 0;

		/* A function may go on to allocate on the stack only if it has set rbp. */
		d->by_fp = d->saves_fp && (above || (u32)code == LEA_RSP_RBP || FIRST_THREE(code) == MOV_RSP_RBP);
		if (d->by_fp)
			d->frame_bytes -= above;
		return ENDED;
	}
	return GOES_ON;
}

/* For a pc of d->function that is not in an epilogue. */
GLOBAL u32 prologue_rule(u32 slot, u64 pc)
{
	DOTNET_WALK(slot, RULE_ASK);
	u64 start = d->base + d->function.begin, codes = d->base + d->function.unwind_info;
	bool has_codes = read_bytes(d, codes, 96) && d->bytes[0] % 8 == 1 &&
			 !bpf_probe_read_user(&d->at, 1, (void *)codes + 3 + 2 * d->bytes[2]);
	enum progress progress = GOES_ON;

	if (!has_codes && !read_bytes(d, start, 96) && (pc != start || d->header))
		return RULE_ASK;
	start_frame(d, has_codes ? 4 : 0);
#pragma nounroll
	for (int i = 0; i < MAX_PROLOGUE_STEPS && progress == GOES_ON; i++)
		progress = has_codes ? decode_unwind_code(slot, pc - start) : decode_prologue(slot, pc - start);
	return progress == ENDED ? frame_rule(d) : RULE_ASK;
}

/* Moves d->pc, sp and fp to the caller. */
INLINE bool leave_by_rule(u32 slot, struct walk *w, struct dotnet_walk *d, u32 rule)
{
	u64 cfa = (RULE_KIND(rule) == RULE_SP ? d->sp : d->fp) + 8 * RULE_N(rule);

	if (cfa <= d->sp || (RULE_SAVED_BP(rule) && !read_stack(slot, w, cfa - RULE_SAVED_BP(rule), &d->fp)))
		return false;
	d->sp = cfa;
	d->exact = false;
	return read_stack(slot, w, cfa - 8, &d->pc);
}
