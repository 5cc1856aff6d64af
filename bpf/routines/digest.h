/*
 * A digest of a key that is too long for Linux 5.10's hash maps.
 *
 * Each chunk that is not all zeros goes through SipHash-1-3 together with its offset, and the
 * results are added up. So the zeros after a short string cost little, and no state has to pass
 * between global functions. A traced program cannot aim at a collision without the secret.
 */
#pragma once

#include "base.h"

#define DIGEST_CHUNK_WORDS 16
#define DIGEST_CHUNK_BYTES (8 * DIGEST_CHUNK_WORDS)
/* Two loops of this many turns cover the largest key that fits in scratch memory. */
#define DIGEST_TURNS 96
#define DIGEST_BLOCK_BYTES (DIGEST_TURNS * DIGEST_CHUNK_BYTES)

struct sip {
	u64 v0, v1, v2, v3;
};

INLINE u64 rotate_left(u64 x, int bits)
{
	return x << bits | x >> (64 - bits);
}

INLINE void sip_round(struct sip *s)
{
	s->v0 += s->v1, s->v1 = rotate_left(s->v1, 13) ^ s->v0, s->v0 = rotate_left(s->v0, 32);
	s->v2 += s->v3, s->v3 = rotate_left(s->v3, 16) ^ s->v2;
	s->v0 += s->v3, s->v3 = rotate_left(s->v3, 21) ^ s->v0;
	s->v2 += s->v1, s->v1 = rotate_left(s->v1, 17) ^ s->v2, s->v2 = rotate_left(s->v2, 32);
}

INLINE void sip_absorb(struct sip *s, u64 word)
{
	s->v3 ^= word;
	sip_round(s);
	s->v0 ^= word;
}

GLOBAL u64 sonde_digest_chunk(u64 key, u64 size, u64 offset, u64 secret0, u64 secret1)
{
	struct sip s = { secret0 ^ 0x736f6d6570736575, secret1 ^ 0x646f72616e646f6d, secret0 ^ 0x6c7967656e657261,
			 secret1 ^ 0x7465646279746573 };
	u64 words[DIGEST_CHUNK_WORDS] = {}, length = size - offset, any = 0;

	if (length > DIGEST_CHUNK_BYTES)
		length = DIGEST_CHUNK_BYTES;
	OPAQUE(length);
	if (length <= DIGEST_CHUNK_BYTES)
		bpf_probe_read_kernel(words, length, (void *)key + offset);
#pragma unroll
	for (int i = 0; i < DIGEST_CHUNK_WORDS; i++)
		any |= READ_ONCE(words[i]);
	if (!any)
		return 0;
#pragma unroll
	for (int i = 0; i < DIGEST_CHUNK_WORDS; i++)
		sip_absorb(&s, READ_ONCE(words[i]));
	sip_absorb(&s, offset);
	s.v2 ^= 0xff;
#pragma nounroll
	for (int i = 0; i < 3; i++)
		sip_round(&s);
	return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}

GLOBAL u64 sonde_digest_block(u64 key, u64 size, u64 offset, u64 secret0, u64 secret1)
{
	u64 sum = 0;

#pragma nounroll
	for (u64 at = 0; at < DIGEST_BLOCK_BYTES && offset + at < size; at += DIGEST_CHUNK_BYTES)
		sum += sonde_digest_chunk(key, size, offset + at, secret0, secret1);
	return sum;
}

GLOBAL u64 sonde_digest(u64 key, u64 size, u64 secret0, u64 secret1)
{
	u64 sum = 0;

#pragma nounroll
	for (u64 at = 0; at < DIGEST_TURNS * DIGEST_BLOCK_BYTES && at < size; at += DIGEST_BLOCK_BYTES)
		sum += sonde_digest_block(key, size, at, secret0, secret1);
	return sum;
}
