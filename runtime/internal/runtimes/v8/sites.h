/*
 * A site is a return address in a frame of some function. What such a frame was listed as is cached, so the
 * usual frame takes one stage. It is checked by reading the function, and the header of its code if it is compiled.
 */
#pragma once

#include "code.h"

#include ARCH_HEADER(frames.h)

#define KNOWN_SITES 16384
/* The words of a stream after its map say where its tables are, or how large they are. */
#define STREAM_WORDS 4

/* Written without a lock: an entry torn by two writers fails its check. */
struct site {
	u64 check, code, stream, place;
};

ARRAY(sonde_v8_sites, struct site, KNOWN_SITES);

INLINE u64 site_check(struct v8_walk *p, const struct site *site)
{
	u64 check = mix(mix(p->site_key, site->code), site->place);

	if (!site->stream)
		return p->with_lines ? mix(mix(check, p->saved_bytecode), p->saved_offset) : check;
	if (!read_object(p, site->stream, STREAM_WORDS * sizeof(u64)))
		return 0;
#pragma unroll
	for (int i = 1; i < STREAM_WORDS; i++)
		check = mix(check, FIELD(u64, p, i * sizeof(u64)));
	return mix(check, site->stream);
}

/* Returns whether the frame's site is known, and if so makes it the last that was listed. */
INLINE bool recall_site(struct walk *w, struct v8_walk *p, u64 function)
{
	p->identified = 0;
	p->shared = field(function, p->build.function_shared);
	if (!read_function(w, p))
		return false;
	p->site_key = mix(p->function_key, p->pc);

	struct site *known = element(&sonde_v8_sites, p->site_key % KNOWN_SITES), site;

	if (!known)
		return false;
	site = *known;
	p->last_code = site.code;
	p->last_place = site.place;
	return site.code && site.check == site_check(p, &site);
}

/* For the last frame that was listed. */
INLINE void remember_site(struct v8_walk *p)
{
	struct site *known = element(&sonde_v8_sites, p->site_key % KNOWN_SITES);
	struct site site = {0, p->last_code, p->tier == INTERPRETED ? 0 : p->stream, p->last_place};

	site.check = site_check(p, &site);
	if (known && site.check && site.code != LABEL_UNKNOWN)
		*known = site;
}
