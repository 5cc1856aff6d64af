/* Reading the stack, through a window that holds the rest of a page. */
#pragma once

#include "state.h"

GLOBAL int fill_window(u32 slot, u64 address)
{
	WALK(slot, false);
	u64 size = MIN_PAGE_SIZE - address % MIN_PAGE_SIZE;

	OPAQUE(size);
	if (size < sizeof(u64) || size > MIN_PAGE_SIZE)
		size = sizeof(u64);
	w->window_start = address;
	w->window_size = size - (sizeof(u64) - 1);
	if (!bpf_probe_read_user(w->window, size, (void *)address))
		return true;
	w->window_size = 0;
	return false;
}

/* Returns where the window has so many bytes, or NULL. The verifier allows any member at an offset that fits a byte. */
INLINE void *in_window(struct walk *w, u64 address, u8 size)
{
	u64 at = address - w->window_start;

	if (at >= w->window_size || at + size - sizeof(u64) >= w->window_size)
		return 0;
	OPAQUE(at);
	return &w->window[at % MIN_PAGE_SIZE];
}

INLINE bool read_stack(u32 slot, struct walk *w, u64 address, u64 *word)
{
	u64 at = address - w->window_start;

	if (at >= w->window_size) {
		if (!fill_window(slot, address))
			return false;
		at = 0;
	}
	OPAQUE(at);
	*word = VALUE_AT(u64, w->window[at % MIN_PAGE_SIZE]);
	return true;
}
