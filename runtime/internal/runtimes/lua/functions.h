/* Giving a function its identity, and sending its parts. naming.h includes this. */
#pragma once

/* Puts one piece of a part's names in the window, and mixes them into the hash. Returns how many there are. */
GLOBAL u32 gather_names(u32 slot, u32 part, u32 piece)
{
	WALK(slot, 0);
	struct naming *n = TEMPORARY(struct naming, w);
	struct span *array = &n->parts[part % PARTS];
	u32 i;

	w->window_size = 0;
#pragma nounroll
	for (i = 0; i < NAMES_PER_PIECE && piece * NAMES_PER_PIECE + i < READ_ONCE(array->count); i++) {
		struct name *name = (struct name *)w->window + i;
		bool wide = READ_ONCE(array->stride) > sizeof(u64);

		n->element[1] = 0;
		bpf_probe_read_user(n->element, wide ? 16 : 8, (void *)array->address + (piece * NAMES_PER_PIECE + i) * array->stride);
		*name = (struct name){};
		if (part == PART_LOCALS)
			name->detail = n->element[1];
		if (part == PART_CONSTANTS && wide && (n->element[1] & TYPE_BITS) != TYPE_STRING)
			n->element[0] = 0;

		struct span text = text_of(&n->objects, READ_ONCE(n->element[0]));
		u64 size = text.count;

		OPAQUE(size);
		if (size <= sizeof(name->text)) {
			name->size = size;
			bpf_probe_read_user(name->text, size, (void *)text.address);
		}
#pragma unroll
		for (int word = 0; word < sizeof(*name) / sizeof(u64); word++)
			n->hash = mix(n->hash, ((volatile u64 *)name)[word]);
	}
	return i;
}

INLINE void hash_part(u32 slot, struct naming *n, u32 part)
{
	struct span *span = &n->parts[part];

	if (!span->stride) {
		n->hash = hash_user(slot, span->address, span->count, n->hash);
		return;
	}
#pragma nounroll
	for (u32 piece = 0; piece < MAX_PIECES && gather_names(slot, part, piece); piece++)
		;
}

/* Returns false if the buffer is full. */
INLINE bool send_part(u32 slot, struct walk *w, struct naming *n, u64 code, u32 part)
{
	struct span *span = &n->parts[part];

	if (!span->stride)
		return send_user(slot, code, part, span->address, span->count);
#pragma nounroll
	for (u32 piece = 0; piece < MAX_PIECES; piece++) {
		u64 names = gather_names(slot, part, piece);

		OPAQUE(names);
		if (!names || names > NAMES_PER_PIECE)
			break;
		if (!send_window(w, code, part, piece, names * sizeof(struct name)))
			return false;
	}
	return true;
}

/* For a function whose header and parts the step has filled in. Returns 0 if user space cannot be told of it. */
GLOBAL u64 identify_function(u32 slot, u64 key)
{
	WALK(slot, 0);
	struct naming *n = TEMPORARY(struct naming, w);

	n->hash = mix(mix(settings.seed + n->header.dialect, n->header.first_line), n->header.last_line);
#pragma nounroll
	for (u32 part = PART_SOURCE; part < PARTS; part++)
		hash_part(slot, n, part);

	u64 code = n->hash;

	if (!code_was_sent(code)) {
#pragma nounroll
		for (u32 part = PART_SOURCE; part < PARTS; part++)
			if (!send_part(slot, w, n, code, part))
				return 0;
		if (!SEND_VALUE(w, code, PART_HEADER, n->header))
			return 0;
	}
	remember_code(key, code);
	return code;
}

/*
 * A function that is loaded after another was freed may get all of that one's addresses and sizes.
 * So its key has the text of its source's name too, which for a loaded string is the string.
 */
GLOBAL u64 hash_source(u32 slot, u64 source)
{
	WALK(slot, 0);
	struct naming *n = TEMPORARY(struct naming, w);

	n->source = source;
	n->parts[PART_SOURCE] = text_of(&n->objects, source);
	return n->source_hash = hash_user(slot, n->parts[PART_SOURCE].address, n->parts[PART_SOURCE].count, 0);
}

/* The words are those of its prototype that do not change. This also fills in PART_SOURCE. */
INLINE u64 function_key(u32 slot, struct walk *w, u64 prototype, u64 source, const u64 *words, int count)
{
	struct naming *n = TEMPORARY(struct naming, w);
	u64 hash = source && source == n->source ? n->source_hash : hash_source(slot, source);

#pragma unroll
	for (int i = 0; i < count; i++)
		hash = mix(hash, words[i]);
	return code_key(w, prototype, hash);
}
