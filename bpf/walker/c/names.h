/*
 * Naming a runtime's frames without reading the process later, when it may have gone.
 *
 * Code is known by an identity, which is a hash of its content and so the same in every process. The bytes
 * that name it are sent once for each identity, in up to eight parts. runtimes.Codes collects them.
 *
 *	u64 key = code_key(w, address, words that change whenever other code takes the address);
 *	u64 code = recall_code(key);
 *
 *	if (!code) {
 *		code = hash_user(slot, name, size, settings.seed);
 *		if (!code_was_sent(code) && !send_user(slot, code, NAME, name, size))
 *			return 0;
 *		remember_code(key, code);
 *	}
 */
#pragma once

#include "runtime.h"
#include "sent.h"

#define RECALLED_CODES 16384
#define MAX_PIECES 16

/* Written without a lock: an entry torn by two writers fails its check. */
struct recalled_code {
	u64 check, code;
};

ARRAY(sonde_codes, struct recalled_code, RECALLED_CODES);

INLINE u64 code_key(struct walk *w, u64 address, u64 content)
{
	return mix(mix(mix(w->space + (exchange.epoch << 40), address), content), 0);
}

/* Returns the identity that has been remembered for a key, or 0. */
INLINE u64 recall_code(u64 key)
{
	struct recalled_code *entry = element(&sonde_codes, key % RECALLED_CODES);
	u64 code = entry ? READ_ONCE(entry->code) : 0;

	return entry && (READ_ONCE(entry->check) ^ code) == key ? code : 0;
}

INLINE bool code_was_sent(u64 code)
{
	u64 *bucket = sent_bucket(code);

	return bucket && was_sent(bucket, code ^ exchange.epoch);
}

/* Call it once all of the code's parts have been sent. */
INLINE void remember_code(u64 key, u64 code)
{
	struct recalled_code *entry = element(&sonde_codes, key % RECALLED_CODES);
	u64 *bucket = sent_bucket(code);

	if (bucket && !was_sent(bucket, code ^ exchange.epoch))
		note_sent(bucket, code ^ exchange.epoch);
	if (entry)
		*entry = (struct recalled_code){key ^ code, code};
}

/* Mixes the size of some bytes of the process into a hash, and the first HASHED_BYTES of them. */
GLOBAL u64 hash_user(u32 slot, u64 address, u64 size, u64 hash)
{
	WALK(slot, 0);
	u64 bytes = size < HASHED_BYTES ? size : HASHED_BYTES;

	hash = mix(hash, size);
	OPAQUE(bytes);
	if (bytes > HASHED_BYTES)
		return hash;
	w->hashed[(bytes - 1) / 8 % (HASHED_BYTES / 8)] = 0;
	/* A read that fails leaves zeros. */
	bpf_probe_read_user(w->hashed, bytes, (void *)address);
#pragma nounroll
	for (u64 i = 0; i < HASHED_BYTES / 8 && 8 * i < bytes; i++)
		hash = mix(hash, w->hashed[i]);
	return hash;
}

/* Sends the first bytes of w->window, at most MIN_PAGE_SIZE. Returns false if the buffer is full. */
INLINE bool send_window(struct walk *w, u64 code, u8 part, u16 piece, u64 size)
{
	w->window_size = 0;
	w->record = (struct runtime_header){RUNTIME_RECORD, w->step.runtime, part, piece, code};
	return !bpf_ringbuf_output(&sonde_stacks, &w->record, sizeof(w->record) + size, BPF_RB_NO_WAKEUP);
}

/* Has user space name the stack at once, for code whose names it must find through the process. */
INLINE void hasten_stack(struct walk *w)
{
	w->runtimes.urgent = true;
}

/* Sends a structure of the step's own as one part. */
#define SEND_VALUE(w, code, part, value)                        \
	({                                                      \
		*(typeof(value) *)(w)->window = (value);        \
		send_window(w, code, part, 0, sizeof(value));   \
	})

/* Sends up to 64 KiB of the process as one part. Returns false if the buffer is full. What cannot be read is left out. */
GLOBAL int send_user(u32 slot, u64 code, u32 part, u64 address, u64 size)
{
	WALK(slot, false);

	w->window_size = 0;
#pragma nounroll
	for (u32 piece = 0; piece < MAX_PIECES; piece++) {
		u64 bytes = size - piece * MIN_PAGE_SIZE;

		OPAQUE(bytes);
		if (bytes > MIN_PAGE_SIZE)
			bytes = MIN_PAGE_SIZE;
		if (bpf_probe_read_user(w->window, bytes, (void *)address + piece * MIN_PAGE_SIZE))
			break;
		if (!send_window(w, code, part, piece, bytes))
			return false;
		if (size <= (piece + 1) * MIN_PAGE_SIZE)
			break;
	}
	return true;
}
