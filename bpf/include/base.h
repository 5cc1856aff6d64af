/* Types, attributes and helpers for every C file of the library. */
#pragma once

#include <linux/types.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 s8;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;
typedef _Bool bool;
#define true 1
#define false 0

/* Verified once however often it is called. On Linux 5.10 it takes and returns only scalars. */
#define GLOBAL __attribute__((noinline))
/* Takes and returns anything, but is verified again at each call. */
#define STATIC static __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

/* Hides what the compiler knows of a value, so that it keeps a bounds check the verifier needs. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* An atomic add whose result is unused: the only atomic operation that Linux 5.10 has. BPF gives it no order. */
#define ATOMIC_ADD(place, amount) ((void)__sync_fetch_and_add(&(place), (amount)))

#define READ_ONCE(place) (*(volatile typeof(place) *)&(place))

INLINE void *untyped(const void *address)
{
	return (void *)address;
}

/* A number that starts at a byte of a map's value. With a plain cast, clang would read it byte by byte. */
#define VALUE_AT(type, byte) (*(type *)untyped(&(byte)))

/*
 * On arm64, another CPU may see a program's loads and stores in any order, unless they are of one word, or one's address
 * comes from another. FENCE() keeps all that precedes it before all that follows, but for a store and a later load.
 *
 * Most sharing needs none:
 *
 *	a counter           is one word, and user space reads its total after waiting for the programs, which is a barrier on every CPU
 *	a new row of a map  is published by the kernel with a release, and found through a pointer
 *	a ring's record     is submitted by an exchange, which is a full barrier, and read after a load-acquire
 *	a cache's entry     is one word, or has a check that covers all its words, so a mixture of two is a miss
 *	a CPU's own memory  has only programs that stay on that CPU, and it sees its own accesses in order
 */

/* What differs between processors lies in a folder for each. ARCH_HEADER(task.h) names the target's. */
#if defined(__TARGET_ARCH_x86)
#define ARCH_HEADER(name) ___ARCH_STRING(x86/name)
#elif defined(__TARGET_ARCH_arm64)
#define ARCH_HEADER(name) ___ARCH_STRING(arm64/name)
#endif
#define ___ARCH_STRING(path) #path

#include ARCH_HEADER(machine.h)
