/*
 * From a file and an offset to the rule that finds the caller's frame.
 *
 * A file's table is an array of 64-bit words (tables.go builds it):
 *
 *	0           first block | number of blocks << 32
 *	1           offset in the file of its first executable segment, or GENERATED_FILE
 *	2 + block   index of the row in force at the block's start | number of rows to search << 32
 *	then        rows: offset | rule << 32, sorted
 *
 * A block is 256 bytes of code, so a search is short whatever the size of the file. A cache
 * shared by all CPUs and processes stands before the tables. Its entries never go stale,
 * since a key changes with its file's content.
 */
#pragma once

#include "rule_kinds.h"
#include "state.h"

#define BLOCK_SHIFT 8
#define CACHED_RULES 16384
#define LEARNT_BUCKETS 4096
#define LEARNT_WAYS 4
#define NO_TABLE (~0ULL)
#define GENERATED_FILE (~1ULL)

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 4096);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(u32));
} sonde_tables SEC(".maps");

/* Written without a lock: an entry torn by two writers fails its check. */
struct cached_rule {
	u64 check; /* the code's name, exclusive-or the rule */
	u64 rule;
};

ARRAY(sonde_rules, struct cached_rule, CACHED_RULES);

INLINE u64 table_word(void *table, u32 index)
{
	u64 *word = element(table, index);

	return word ? *word : 0;
}

GLOBAL u64 table_code_offset(u64 file)
{
	void *table = bpf_map_lookup_elem(&sonde_tables, &file);

	return table ? table_word(table, 1) : NO_TABLE;
}

INLINE struct cached_rule *cache_entry(u64 code)
{
	return element(&sonde_rules, code % CACHED_RULES);
}

GLOBAL u64 search_rules(u64 file, u64 offset)
{
	void *table = bpf_map_lookup_elem(&sonde_tables, &file);

	if (!table)
		return NO_TABLE;
	count(RULE_SEARCHES);

	u64 blocks = table_word(table, 0);
	u64 block = (offset >> BLOCK_SHIFT) - (u32)blocks;

	if (block >= blocks >> 32)
		return RULE_ASK;

	u64 range = table_word(table, 2 + block);
	u64 low = (u32)range, rows = range >> 32;

#pragma nounroll
	for (int round = 0; round <= BLOCK_SHIFT && rows > 1; round++) {
		u64 half = rows / 2;
		u64 *row = element(table, low + half);

		if (!row)
			return RULE_ASK;
		/* No branch: the verifier would follow both ways of each. */
		s64 after = offset - (u32)*row;

		OPAQUE(after);
		after >>= 63;
		OPAQUE(after);
		low += half & ~after;
		rows -= half;
		OPAQUE(rows);
	}

	u64 rule = table_word(table, low) >> 32;
	struct cached_rule *cached = cache_entry(file + offset);

	if (cached)
		*cached = (struct cached_rule){(file + offset) ^ rule, rule};
	return rule;
}

/*
 * Rules that user space has found by reading code that has none. An entry is the rule, and above
 * it the rest of the code's name, exclusive-or the rule so that a torn entry does not match.
 */
ARRAY(sonde_learnt, u64[LEARNT_WAYS], LEARNT_BUCKETS);

GLOBAL u64 learnt_rule(u64 code)
{
	u64 *bucket = element(&sonde_learnt, code % LEARNT_BUCKETS);

#pragma nounroll
	for (int way = 0; way < LEARNT_WAYS && bucket; way++) {
		u64 entry = READ_ONCE(bucket[way]);

		if ((u32)(entry >> 32 ^ entry) == (u32)(code / LEARNT_BUCKETS))
			return (u32)entry;
	}
	return RULE_ASK;
}

INLINE u64 find_rule(u64 file, u64 offset)
{
	struct cached_rule *cached = cache_entry(file + offset);

	if (!cached)
		return RULE_ASK;

	u64 rule = READ_ONCE(cached->rule);

	return (READ_ONCE(cached->check) ^ rule) == file + offset ? rule : search_rules(file, offset);
}
