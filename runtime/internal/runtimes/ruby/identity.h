/*
 * Naming the frame that has just been read. Its identity is a hash of its owner, label and path, and its place is the line.
 * Finding them takes some twenty reads, so they are remembered by the frame's key.
 */
#pragma once

#include "frames.h"

#define REMEMBERED_FRAMES 16384

#define ENTRY_DEFINITION 16
#define ENTRY_OWNER 32
#define DEFINITION_ORIGINAL_ID 32

/* Of rb_iseq_constant_body, in words. */
#define BODY_SIZES 0 /* the type, and above it the number of words of instructions */
#define BODY_INSTRUCTIONS 1
#define BODY_PATH 8
#define BODY_BASE_LABEL 9
#define BODY_LABEL 10
#define LINE_ENTRY_SIZE 12

/* That of an ensure clause is between these types. */
#define ISEQ_RESCUE 4
#define ISEQ_EVAL 6

/* The index of a table of lines gives the rank of a position: outright for the first, and by a bit each for the rest. */
#define DIRECT_RANKS 54
#define RANKS_PER_WORD 9

struct rank_block {
	u32 rank;
	u64 word_ranks, bits[8];
};

struct iseq {
	u64 flags, wrapper, body;
};

struct line_table {
	u64 entries, positions;
	u32 size;
	u64 index;
};

/* Written without a lock: an entry torn by two writers fails its check. */
struct remembered_frame {
	u64 check, code, line;
};

ARRAY(sonde_ruby_frames, struct remembered_frame, REMEMBERED_FRAMES);

/* Returns how many entries start at or before a position. */
GLOBAL u64 rank_of(u64 index, u64 position)
{
	if (position < DIRECT_RANKS)
		return user_word(index + position / RANKS_PER_WORD * 8) >> position % RANKS_PER_WORD * 7 & 0x7f;
	position -= DIRECT_RANKS;

	struct rank_block *block = (struct rank_block *)(index + DIRECT_RANKS / RANKS_PER_WORD * 8) + position / 512;
	u64 word = position % 512 / 64, rank = (u32)user_word((u64)&block->rank);

	if (word)
		rank += user_word((u64)&block->word_ranks) >> 9 * (word - 1) & 0x1ff;
	return rank + __builtin_popcountll(user_word((u64)&block->bits[word]) << (63 - position % 64));
}

/* Leaves the body in r->object. */
GLOBAL int read_iseq(u32 slot, u64 address)
{
	RUBY_WALK(slot, false);
	struct iseq iseq;

	return READ_USER(iseq, address) && (iseq.flags & IMEMO_MASK) == IMEMO_ISEQ && READ_USER(r->object, iseq.body);
}

INLINE bool find_line(struct ruby_walk *r)
{
	struct line_table *table = WITHIN(struct line_table, *(u8(*)[sizeof(r->object)])r->object, r->build.body_lines);
	u64 position = (r->frame.pc - r->object[BODY_INSTRUCTIONS]) / 8;

	if (!table)
		return false;
	/* YJIT stores the pc only before a call, so the innermost frame may still have that of another. */
	if (position > r->object[BODY_SIZES] >> 32) {
		if (!jit_return_of(r, &r->frame))
			return false;
		position = 0;
	}

	/* The pc is past the instruction that runs. */
	u64 rank = table->size > 1 ? rank_of(table->index, position - (position > 0)) : table->size;

	r->line = rank - 1 < table->size ? user_word(table->entries + (rank - 1) * LINE_ENTRY_SIZE) : 0;
	return true;
}

/* Code that is evaluated takes the label of the code around it, as that of a clause does. */
INLINE u64 find_label(u32 slot, struct ruby_walk *r)
{
	u64 label = r->object[BODY_LABEL];
	u32 type = r->object[BODY_SIZES];

#pragma nounroll
	for (int i = 0; i < MAX_NESTED_BLOCKS && type >= ISEQ_RESCUE && type <= ISEQ_EVAL; i++) {
		u64 *parent = WITHIN(u64, *(u8(*)[sizeof(r->object)])r->object, r->build.body_parent);

		if (!parent || !read_iseq(slot, *parent))
			break;
		label = r->object[BODY_LABEL];
		type = r->object[BODY_SIZES];
	}
	return label;
}

/* Such is the name of a class within a module that has none. */
INLINE bool is_temporary(struct text *name)
{
	u8 first;

	return name->size && READ_USER(first, name->address) && first == '#';
}

/* Returns false if the frame leads to objects of the wrong types. */
GLOBAL int describe_frame(u32 slot)
{
	RUBY_WALK(slot, false);
	u64 entry = find_method_entry(slot), owner = entry ? user_word(entry + ENTRY_OWNER) : 0;

	__builtin_memset(&r->header, 0, sizeof(r->header));
	__builtin_memset(r->texts, 0, sizeof(r->texts));
	r->header.singleton = owner && (user_word(owner) & (TYPE_MASK | r->build.singleton)) == (T_CLASS | r->build.singleton);
	if (r->header.singleton)
		owner = attached_object(slot, owner);
	r->may_be_renamed = !take_text(slot, PART_OWNER, class_path(slot, owner)) ? is_module(user_word(owner)) : is_temporary(&r->texts[PART_OWNER]);
	if ((r->flags & FRAME_KIND) == FRAME_CFUNC) {
		r->line = 0;
		return entry && take_text(slot, PART_LABEL, string_of_id(slot, user_word(user_word(entry + ENTRY_DEFINITION) + DEFINITION_ORIGINAL_ID)));
	}
	if (!read_iseq(slot, r->frame.iseq) || !find_line(r))
		return false;

	/* The path is a string, or the first of two. */
	u64 path = r->object[BODY_PATH];

	return take_text(slot, PART_PATH, array_element(path, 0) ?: path) && take_text(slot, PART_BASE_LABEL, r->object[BODY_BASE_LABEL]) &&
	       take_text(slot, PART_LABEL, find_label(slot, r));
}

/* Returns the identity of the frame that has been described, or 0 if user space cannot be told of it. */
GLOBAL u64 identify_frame(u32 slot)
{
	RUBY_WALK(slot, 0);
	u64 code = mix(mix(settings.seed, r->header.singleton), r->header.literals_id);

#pragma nounroll
	for (int part = 0; part < PART_HEADER; part++) {
		struct text *text = &r->texts[part];

		code = mix(code, VALUE_AT(u64, r->header.literals[part]));
		code = hash_user(slot, text->address, text->size, code);
		/* Long paths differ at their ends. */
		if (text->size > HASHED_BYTES)
			code = hash_user(slot, text->address + text->size - HASHED_BYTES, HASHED_BYTES, code);
	}
	if (code_was_sent(code))
		return code;
#pragma nounroll
	for (int part = 0; part < PART_HEADER; part++)
		if (r->texts[part].size && !send_user(slot, code, part, r->texts[part].address, r->texts[part].size))
			return 0;
	if (!SEND_VALUE(w, code, PART_HEADER, r->header))
		return 0;
	remember_code(0, code);
	return code;
}

/* Sets r->code and r->line. */
INLINE bool name_frame(u32 slot, struct ruby_walk *r, struct control_frame *frame, u64 key)
{
	struct remembered_frame *remembered = element(&sonde_ruby_frames, key % REMEMBERED_FRAMES);

	if (!remembered)
		return false;

	u64 code = READ_ONCE(remembered->code), line = READ_ONCE(remembered->line);

	if ((READ_ONCE(remembered->check) ^ code) - line == key) {
		r->code = code;
		r->line = line;
		return true;
	}
	r->frame = *frame;
	if (!describe_frame(slot))
		return false;
	r->code = identify_frame(slot);
	if (r->code && r->era && !r->may_be_renamed)
		*remembered = (struct remembered_frame){(key + r->line) ^ r->code, r->code, r->line};
	return true;
}
