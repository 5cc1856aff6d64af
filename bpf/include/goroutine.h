/*
 * A thread's goroutine and its id, in any version of Go and with no help from the program's file.
 *
 * The runtime's g starts with the bounds of its stack. Further on is stktopsp, which for a
 * goroutine lies a fixed distance under the upper bound, and three words after that is the id.
 * Before Go 1.18 the arguments of the go statement may lie between, and add to that distance.
 * The place of the pair moves between versions. So finding that value tells the layout, and
 * also tells a goroutine from any other memory.
 *
 * A thread on its system stack, in C or in a signal handler runs a g that is no goroutine.
 * That g's m has the goroutine that it works for, in one of three places.
 */
#pragma once

#include "base.h"

/* In words. */
#define G_STACK_LOW 0
#define G_STACK_HIGH 1
#define G_THREAD 6
#define G_SAVED_SP 7
#define G_TOP_SP 16 /* one more in Go 1.23 and 1.24 */
#define G_TOP_SP_BEFORE_1_9 21
#define TOP_SP_TO_ID 3
#define M_SYSTEM_G 0
#define M_GOROUTINE 23 /* one more before Go 1.25 */
#define M_GOROUTINE_BEFORE_1_10 19

#define TOP_FRAME_BYTES 32
#define MAX_GO_STATEMENT_BYTES 2048
/* The g is the thread-local variable next to the thread pointer, unless C that is linked in has some too. */
#define THREAD_LOCAL_WORDS 32

INLINE u64 word_at(u64 address, s64 index)
{
	u64 word;

	bpf_probe_read_user(&word, sizeof(word), (u64 *)address + index);
	return word;
}

GLOBAL u64 sonde_own_goroutine_id(u64 g)
{
	u64 top = word_at(g, G_STACK_HIGH) - TOP_FRAME_BYTES, words[TOP_SP_TO_ID + 2];

	bpf_probe_read_user(words, sizeof(words), (u64 *)g + G_TOP_SP);
	/* This comes first: in those versions the word before it is a frame pointer, which may be near the top. */
	if (words[1] == top || words[1] == top - TOP_FRAME_EXTRA)
		return words[TOP_SP_TO_ID + 1];
	if (top - words[0] >= MAX_GO_STATEMENT_BYTES)
		bpf_probe_read_user(words, sizeof(words), (u64 *)g + G_TOP_SP_BEFORE_1_9);
	return top - words[0] < MAX_GO_STATEMENT_BYTES ? words[TOP_SP_TO_ID] : 0;
}

/* Returns the goroutine that a g is or works for, or 0. */
GLOBAL u64 sonde_user_goroutine(u64 g)
{
	if (sonde_own_goroutine_id(g))
		return g;

	u64 m = word_at(g, G_THREAD);

#pragma nounroll
	for (int i = 0; i < 3 && m; i++) {
		g = word_at(m, i < 2 ? M_GOROUTINE + i : M_GOROUTINE_BEFORE_1_10);
		if (g && word_at(g, G_THREAD) == m && sonde_own_goroutine_id(g))
			return g;
	}
	return 0;
}

GLOBAL u64 sonde_goroutine_id(u64 g)
{
	return sonde_own_goroutine_id(g) ?: sonde_own_goroutine_id(sonde_user_goroutine(g));
}

/* Is word_at for what may be no pointer. A read that fails takes a page fault, which costs as much as dozens that succeed. */
INLINE u64 follow(u64 address, s64 index)
{
	return address >> 16 && !(address >> 56) && !(address % 8) ? word_at(address, index) : 0;
}

/* An m starts with the g of its system stack, which leads back to it. */
INLINE bool is_running(u64 g)
{
	u64 m = follow(g, G_THREAD);

	return m && follow(follow(m, M_SYSTEM_G), G_THREAD) == m;
}

GLOBAL u64 sonde_thread_goroutine(u64 thread_pointer)
{
#pragma nounroll
	for (int i = 1; i <= THREAD_LOCAL_WORDS; i++) {
		u64 g = word_at(thread_pointer, THREAD_LOCAL(i));

		if (is_running(g))
			return g;
	}
	return 0;
}

INLINE bool is_on_stack_of(u64 g, u64 sp)
{
	return word_at(g, G_STACK_LOW) <= sp && sp < word_at(g, G_STACK_HIGH);
}

/*
 * Where Go's code keeps the g in a register, only a program with C in it has a thread-local copy.
 * A thread that C starts inherits that register, so the stack pointer must bear it out.
 */
GLOBAL u64 sonde_held_goroutine(u64 thread_pointer, u64 held, u64 sp)
{
	if (is_running(held) && (is_on_stack_of(held, sp) || is_on_stack_of(word_at(word_at(held, G_THREAD), M_SYSTEM_G), sp)))
		return held;
	return sonde_thread_goroutine(thread_pointer);
}

/* A goroutine's stack is at most 2 GB, and only a goroutine's moves. The top bit sets the result apart from an address. */
GLOBAL u64 sonde_go_call_id(u64 g, u64 place)
{
	u64 id = sonde_own_goroutine_id(g);

	return id ? 1ULL << 63 | id << 31 | (word_at(g, G_STACK_HIGH) - place) : place;
}
