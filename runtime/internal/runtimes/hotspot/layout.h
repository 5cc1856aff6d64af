/* Where a build of HotSpot keeps things, and the state of one step. layout.go fills in the build. */
#pragma once

#include "names.h"
#include "window.h"

#define MAX_HEAPS 3
#define OBJECT_BYTES 512
#define MAX_SIDE_SCOPES 32

/* A part of a blob starts at the pointer in one member, or else at the blob, plus the 32 bits in another. */
struct part {
	u16 base, offset;
};

struct build {
	/* Variables, as offsets from the code's bias. */
	u64 heaps, interpreter, call_stub_return, threads;
	/* These are 0 without the file's symbols, or before continuations. Most are offsets of fields in Java objects. */
	struct continuations {
		u64 entry_pc, tail, chunk_parent, chunk_sp, chunk_bottom, chunk_stack;
		u64 compressed, coloured, oop_base, oop_shift;
	} continuations;

	u16 array_length, array_data;
	u16 heap_from, heap_to, heap_map, heap_shift;
	u16 queue_buffer, queue_limit;

	u16 list_length, list_threads, thread_next; /* the list is an array, or in HotSpot 11 a chain */
	/* The others count from the first member that is needed. */
	u16 thread_first, thread_bytes;
	u16 thread_stack_base, thread_stack_size, thread_anchor, thread_state, thread_terminated;
	u16 in_java, not_terminated;
	u16 wrapper_anchor;

	/* A blob follows the header of its block, and its members count from there. */
	u16 block_used, block_header, block_bytes;
	u16 blob_name, blob_size, blob_header_size, blob_frame_complete, blob_frame_words, blob_maps, maps_count;
	u16 nmethod_size, nmethod_method, nmethod_id, nmethod_original_pc;
	u16 upcall_anchor; /* 0 before the foreign function interface */
	struct part code, stubs, descriptors, descriptors_end, scopes, metadata, deoptimised, deoptimised_handle;
	u16 excluded_bytes; /* how many of the lowest values UNSIGNED5 leaves out */

	u16 method_const;
	u16 const_size, const_pool, const_words, const_flags, const_code_size, const_name, has_lines;
	u16 pool_size, pool_holder, pool_source;
	u16 class_name, class_source; /* only one of the two has the source's index */
	u16 symbol_length, symbol_references, symbol_body;
};

struct anchor {
	u64 sp, pc, fp;
};

struct position {
	u64 pc, sp, fp;
};

/* What stays the same in a process once it has run any Java. */
struct vm {
	u64 check;
	struct range interpreter;
	u64 call_stub_return;
	struct heap {
		struct range memory;
		u64 map, shift;
	} heaps[MAX_HEAPS];
};

/* How the walk has come to a frame. */
enum arrival {
	FROM_JAVA,   /* by the return address of a Java method, or of a stub */
	FROM_ANCHOR, /* it has told the VM where it is */
	FROM_LEAF,   /* it has called code that cannot stop the thread, and has left no note */
	FROM_EVENT,  /* it was running, and may be at any instruction */
};

enum site_kind { SITE_STUB, SITE_DESCRIBED, SITE_UNDESCRIBED };

/* What is known of one address in a blob. */
struct site {
	u64 check, block, code;
	u32 place;
	s16 frame_words;
	u16 kind;
};

struct descriptor {
	s32 pc, scope, objects, flags;
};

struct side_scope {
	u64 method;
	u32 bci, scope;
};

/* What sp and fp will be some instructions on, where there is a link register. */
struct skim {
	u64 sp, fp;
	u64 record;  /* where the return address is saved or restored */
	bool linked; /* the register has not been overwritten */
};

struct java_walk {
	struct build build;
	struct vm vm;

	struct position at, caller; /* the second is set only where a frame's size does not lead to it */
	enum arrival arrival;
	bool has_registers, called_natively, met_entry, freezes;
	u64 entered; /* the method whose interpreted frame is not complete yet */
	u64 frame_method, bytecode, saved_bytecode; /* the one in a register, and the one in the frame */

	s64 popped;
	struct skim skim;

	/* Of the continuation whose frozen frames are being listed. */
	u64 entry, chunk, chunk_end;

	u64 thread, cursor, threads;
	struct anchor anchor;
	u32 thread_state;

	u64 block, site_address; /* the second is 0 unless the site is still that address's */
	struct site site;
	bool site_is_named;
	struct range descriptors;
	u32 scope, bci;

	/* For a pc between two descriptors. */
	struct descriptor before, after;
	struct range loop;
	struct side_scope sides[2][MAX_SIDE_SCOPES];

	/* Of the last method and class that were identified. */
	u64 method, method_code, pool, class_symbol, class_key, holder;
	struct range bytecodes, parts[4];

	u8 const_method[128 + sizeof(u64)];
	u8 object[OBJECT_BYTES + sizeof(u64)];
	u8 bytes[256 + sizeof(u64)];
};

const struct build *java_build SEC(".data.types");

/* Declares w, j and b. */
#define JAVA_WALK(slot, otherwise)                              \
	WALK(slot, otherwise);                                  \
	struct java_walk *j = TEMPORARY(struct java_walk, w);   \
	__attribute__((unused)) const struct build *b = &j->build

/* The buffer's size is a power of two, and a word more. */
#define FIELD(type, buffer, offset)                                            \
	({                                                                     \
		u64 at_ = (offset);                                            \
		OPAQUE(at_);                                                   \
		VALUE_AT(type, (buffer)[at_ & (sizeof(buffer) - sizeof(u64) - 1)]);  \
	})

#define READ_INTO(buffer, address, size)                                                                \
	({                                                                                              \
		u64 size_ = (size);                                                                     \
		OPAQUE(size_);                                                                          \
		size_ <= sizeof(buffer) && !bpf_probe_read_user(buffer, size_, (void *)(address));      \
	})

/* A read that fails gives zero. */
#define USER(type, address)                                                    \
	({                                                                     \
		type value_;                                                   \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                        \
	})

INLINE u64 at_most(u64 value, u64 limit)
{
	return value < limit ? value : limit;
}

INLINE u64 rest_of_page(u64 address)
{
	return MIN_PAGE_SIZE - address % MIN_PAGE_SIZE;
}
