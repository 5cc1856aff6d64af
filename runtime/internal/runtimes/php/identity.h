/*
 * A function's identity is a hash of its name, class and file. Each request reuses the addresses
 * of the last, so an identity is recalled by the hashes that PHP keeps in those strings.
 */
#pragma once

#include "state.h"

/* Returns false if something other than a string is at the address. */
GLOBAL int note_text(u32 slot, u32 part, u64 address)
{
	WALK(slot, false);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	struct text *text = &p->texts[part % (TEXT_PARTS + 1)];
	struct string string;

	if (address == text->address)
		return true;
	*text = (struct text){};
	if (!address)
		return true;
	if (bpf_probe_read_user(&string, sizeof(string), (void *)address))
		return p->nameless = true;
	if ((string.type & TYPE_MASK) != TYPE_STRING)
		return false;
	*text = (struct text){address, string.size, string.hash};
	return true;
}

/* Sets p->code to the identity of p->function, or to 0 if it is not remembered. Returns false if that is no function. */
INLINE bool recall_function(u32 slot, struct walk *w, struct php_walk *p)
{
	u64 class = p->function.name ? p->function.class : 0, content = 0;
	bool hashed = true;

	/* If the class cannot be read, nor can what stands for its name's address. */
	if (class != p->class_at && !note_text(slot, TEXT_CLASS, class ? user_word(class + CLASS_NAME) ?: -1 : 0))
		return false;
	p->class_at = p->nameless ? -1 : class;
	if (!note_text(slot, TEXT_NAME, p->function.name) ||
	    !note_text(slot, TEXT_FILE, p->function.type == FUNCTION_INTERNAL ? 0 : FUNCTION_FIELD(u64, p, file)))
		return false;
#pragma unroll
	for (int part = 0; part < TEXT_PARTS; part++) {
		content = mix(mix(content, p->texts[part].address), p->texts[part].hash);
		hashed &= p->texts[part].hash || !p->texts[part].address;
	}
	p->key = hashed ? code_key(w, p->function.name, content) : 0;
	p->code = hashed && !p->nameless ? recall_code(p->key) : 0;
	return true;
}

/* Works out p->code. It stays 0 if the buffer is full, or if a text goes on into a page that the process lacks. */
GLOBAL int identify_function(u32 slot)
{
	WALK(slot, 0);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	struct text *texts = p->texts;
	u64 code = mix(settings.seed, w->step.runtime);

#pragma unroll
	for (int part = 0; part < TEXT_PARTS; part++)
		if (texts[part].address && bpf_probe_read_user(w->hashed, 1, (void *)texts[part].address + STRING_TEXT + texts[part].size))
			return 0;
	/* PHP's own hash stands in for the end of a long text. */
#pragma unroll
	for (int part = 0; part < TEXT_PARTS; part++)
		code = hash_user(slot, texts[part].address + STRING_TEXT, texts[part].size, mix(code, texts[part].hash));
	if (!code_was_sent(code)) {
#pragma unroll
		for (int part = 0; part < TEXT_PARTS; part++)
			if (!send_user(slot, code, part, texts[part].address + STRING_TEXT, texts[part].size))
				return 0;
	}
	remember_code(p->key, p->code = code);
	return 0;
}
