/*
 * Code's identity is a hash of its name, package and file, which take a dozen reads. So it is recalled
 * by the numbers that Perl counts up as it compiles, which differ when an address is used again.
 */
#pragma once

#include "state.h"

/* Returns NULL for a value of another type. */
INLINE u64 body_of(u64 address, u8 type, struct value *value)
{
	bpf_probe_read_user(value, sizeof(*value), (void *)address);
	return VALUE_TYPE(value->flags) == type ? value->body : 0;
}

/* For a HEK. */
INLINE struct text key_text(u64 key)
{
	return (struct text){key + KEY_TEXT, user_word(key) >> 8 * KEY_SIZE};
}

/* Returns a HEK, or NULL. A package may have several names, and its own is the first. */
GLOBAL u64 package_name(u64 package, u32 extras_in_body)
{
	struct value hash;
	u64 body = body_of(package, VALUE_HASH, &hash);

	if (!body || !(hash.flags & HASH_HAS_EXTRAS))
		return 0;

	u64 extras = extras_in_body ? body + HASH_SIZE : hash.array + 8 * (user_word(body + HASH_LAST_BUCKET) + 1);
	u64 name = user_word(extras);

	return (u32)user_word(extras + EXTRAS_NAME_COUNT) ? user_word(name) : name;
}

GLOBAL u64 glob_member(u64 glob, u32 member)
{
	struct value value;
	u64 body = body_of(glob, VALUE_GLOB, &value);

	return body ? user_word(body + member) : 0;
}

/* Returns false if no sub or format is at the address. */
GLOBAL int read_sub(u32 slot, u64 address)
{
	WALK(slot, false);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	struct sub *sub = &p->sub;
	struct value value;

	bpf_probe_read_user(&value, sizeof(value), (void *)address);
	if (VALUE_TYPE(value.flags) != VALUE_SUB && VALUE_TYPE(value.flags) != VALUE_FORMAT)
		return false;
	if (bpf_probe_read_user(sub, sizeof(*sub), (void *)value.body))
		return false;
	p->body = value.body;
	p->sub_key = sub_key(sub);
	if (may_be_renamed(sub) && !bpf_probe_read_user(&value, sizeof(value), (void *)sub->glob)) {
		u64 members[2];

		bpf_probe_read_user(members, sizeof(members), (void *)value.body + GLOB_NAME);
		p->sub_key = mix(mix(p->sub_key, user_word(members[0])), members[1]);
	}
	return true;
}

/* Sets p->code to the identity of the frame that has been found, or to 0 if it is not remembered. */
INLINE void recall_frame(struct walk *w, struct perl_walk *p)
{
	const struct statement *s = &p->statement;

	p->key = code_key(w, s->file, mix(mix(p->thread, s->sequence), p->kind == CODE_SUB ? p->sub_key : p->kind));
	/* The statement with no handler stands for the compiler's place, in one file after another. */
	if (s->file && !s->handler)
		p->key = 0;
	p->code = p->key ? recall_code(p->key) : 0;
}

INLINE void find_name(struct perl_walk *p)
{
	const struct sub *sub = &p->sub;
	u64 package = sub->flags & SUB_HAS_NAME ? sub->package : glob_member(sub->glob, GLOB_PACKAGE);

	p->texts[TEXT_NAME] = key_text(sub->flags & SUB_HAS_NAME ? sub->glob : glob_member(sub->glob, GLOB_NAME));
	if (!(sub->flags & SUB_IS_LEXICAL))
		p->texts[TEXT_PACKAGE] = key_text(package_name(package, p->build.extras_in_body));
}

INLINE struct text find_file(struct perl_walk *p)
{
	if (p->build.thread_key) {
		s64 size = bpf_probe_read_user_str(p->path, sizeof(p->path), (void *)p->statement.file);

		p->window_count = 0;
		return (struct text){p->statement.file, size > 0 ? size - 1 : 0};
	}

	/* The glob's name is "_<" and the file's. */
	struct text name = key_text(glob_member(p->statement.file, GLOB_NAME));

	return (struct text){name.address + 2, name.size > 2 ? name.size - 2 : 0};
}

/* Works out p->code. It stays 0 if the buffer is full. */
GLOBAL int identify_frame(u32 slot)
{
	WALK(slot, 0);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	u8 kind = p->kind;
	u64 code = mix(mix(settings.seed, w->step.runtime), kind);

	p->texts[TEXT_NAME].size = p->texts[TEXT_PACKAGE].size = 0;
	if (kind == CODE_SUB)
		find_name(p);
	p->texts[TEXT_FILE] = find_file(p);
#pragma unroll
	for (int part = 0; part < TEXT_KIND; part++)
		code = hash_user(slot, p->texts[part].address, p->texts[part].size, code);
	if (!code_was_sent(code)) {
#pragma unroll
		for (int part = 0; part < TEXT_KIND; part++)
			if (!send_user(slot, code, part, p->texts[part].address, p->texts[part].size))
				return 0;
		if (!SEND_VALUE(w, code, TEXT_KIND, kind))
			return 0;
	}
	remember_code(p->key, p->code = code);
	return 0;
}
