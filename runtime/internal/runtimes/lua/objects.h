/* Strings and tables, as each dialect lays them out: lobject.h in Lua's source, and lj_obj.h in LuaJIT's. */
#pragma once

#include "blocks.h"
#include "names.h"

enum dialect { LUA_51, LUA_54, LUAJIT };

/* Lua's types. 5.4 adds a variant above the low four bits, and in a value a bit for what is collected. */
enum { TYPE_STRING = 4, TYPE_TABLE, TYPE_FUNCTION, TYPE_THREAD = 8, TYPE_BITS = 15, LONG_STRING = 20 };

/* A value of LuaJIT's is one word: the complement of the type, above an address. */
enum { JIT_STRING = 4, JIT_THREAD = 6, JIT_PROTO, JIT_FUNCTION, JIT_TRACE, JIT_TABLE = 11, JIT_USERDATA };
#define JIT_TYPE(value) (~(s64)(value) >> 47)
#define JIT_ADDRESS(value) ((value) & ((1ULL << 47) - 1))

#define READ(object, address) (!bpf_probe_read_user(&(object), sizeof(object), (void *)(address)))

INLINE bool may_be_object(u64 address)
{
	return address % sizeof(u64) == 0 && address - (1 << 16) < 1ULL << 47;
}

struct string {
	u64 next;
	u8 type, jit_type, extra, short_size;
	u32 hash;
	union {
		u64 size;
		struct {
			u32 jit_hash, jit_size;
		};
	};
};

struct table_layout {
	u8 nodes, log_size; /* where a table has them. LuaJIT has a mask instead of the logarithm. */
	u8 node_size;
};

/* What reading objects needs. */
struct objects {
	enum dialect dialect;
	struct table_layout tables;
	struct string string;
};

/* Bytes, or with a stride the elements of an array. */
struct span {
	u64 address;
	u32 count, stride;
};

/* It is empty for anything but a string. */
INLINE struct span text_of(struct objects *o, u64 address)
{
	struct string *s = &o->string;
	u32 size = 0;

	if (!address || !READ(*s, address))
		return (struct span){};
	if (o->dialect == LUAJIT)
		size = s->jit_type == JIT_STRING ? s->jit_size : 0;
	else if (s->type == TYPE_STRING)
		size = o->dialect == LUA_54 ? s->short_size : s->size;
	else if (s->type == LONG_STRING)
		size = s->size;
	return (struct span){address + sizeof(*s), size};
}

/* For the string that text_of has read last. 5.1 hashes only some bytes of a longer one, and LuaJIT numbers each. */
INLINE bool has_whole_hash(struct objects *o, struct span text)
{
	return o->dialect == LUAJIT || text.count < 32;
}

/* For the string that text_of has read last: returns where it has a word that tells it from another at its address. */
INLINE u64 witness_of(struct objects *o, u64 string)
{
	return string + (o->dialect == LUA_54 && o->string.type == LONG_STRING ? sizeof(struct string) : __builtin_offsetof(struct string, hash));
}

/* The word has up to seven bytes. */
INLINE bool is_word(struct span text, u64 word, u32 size)
{
	return text.count == size && (user_word(text.address) ^ word) << (64 - 8 * size) == 0;
}

/* Returns the part of a table that has keys other than 1, 2 and so on. */
INLINE struct span nodes_of(struct objects *o, u64 table)
{
	u64 size = user_word(table + o->tables.log_size);

	return (struct span){user_word(table + o->tables.nodes), o->dialect == LUAJIT ? (u32)size + 1 : 1U << size % 32, o->tables.node_size};
}

/* The root is the table itself, except in 5.4. There it is the global state, whose registry has the table second. */
INLINE u64 globals_of(struct objects *o, u64 root)
{
	const u64 registry = 64, array = 16, second = 16;

	return o->dialect == LUA_54 ? user_word(user_word(user_word(root + registry) + array) + second) : root;
}

#define NODE_WORDS 5

INLINE u64 node_value(struct objects *o, const u64 *node)
{
	return o->dialect == LUAJIT ? JIT_ADDRESS(node[0]) : node[0];
}

/* The type is TYPE_TABLE or TYPE_FUNCTION. */
INLINE bool node_holds(struct objects *o, const u64 *node, u8 type)
{
	if (o->dialect == LUAJIT)
		return JIT_TYPE(node[0]) == (type == TYPE_TABLE ? JIT_TABLE : JIT_FUNCTION);
	return (node[1] & TYPE_BITS) == type;
}

/* In every dialect a node starts with its value. */
INLINE u64 node_key_at(struct objects *o, u64 node)
{
	return node + (o->dialect == LUAJIT ? 8 : 16);
}

/* Returns 0 for a key that is no string. */
INLINE u64 node_key(struct objects *o, const u64 *node)
{
	if (o->dialect == LUAJIT)
		return JIT_TYPE(node[1]) == JIT_STRING ? JIT_ADDRESS(node[1]) : 0;
	return ((o->dialect == LUA_54 ? node[1] >> 8 : node[3]) & TYPE_BITS) == TYPE_STRING ? node[2] : 0;
}
