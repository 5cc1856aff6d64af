/* The step of a made-up runtime. Its build is the address of a script, which the test writes. */
#include "names.h"

#include ARCH_HEADER(frame.h)

#define SCRIPT_ENTRIES 16
#define PART_END 100 /* a kind of entry in a script */

struct script {
	u64 broken, count;
	struct entry {
		u64 kind, first, second, third;
	} entries[SCRIPT_ENTRIES];
};

ARRAY(made_up_entries, struct entry, 0);

/* A frame's code is a name of eight bytes, at the address that the entry gives. */
GLOBAL u64 identify(u32 slot, u64 name)
{
	WALK(slot, 0);
	u64 key = code_key(w, name, user_word(name)), code = recall_code(key);

	if (code)
		return code;
	code = hash_user(slot, name, 8, settings.seed);
	if (!code_was_sent(code) && !send_user(slot, code, 0, name, 8))
		return 0;
	remember_code(key, code);
	return code;
}

GLOBAL int list_one(u32 slot, u64 address)
{
	WALK(slot, LIST_BROKEN);
	struct entry *kept = element(&made_up_entries, slot);

	if (!kept || bpf_probe_read_user(kept, sizeof(*kept), (void *)address))
		return LIST_BROKEN;

	struct entry e = *kept;

	switch (e.kind) {
	case ENTRY_ANCHORED:
		return list_anchored(w, e.first, 0, e.third);
	case ENTRY_GROUPED:
		return list_in_group(w, identify(slot, e.second), e.third);
	case ENTRY_GROUP_END:
		return end_group_above(w, e.third, e.first);
	case ENTRY_SEGMENT:
		return begin_segment(w, (struct range){e.first, e.second});
	case ENTRY_IN_SEGMENT:
		return list_in_segment(w, 0, e.third);
	case ENTRY_SEGMENT_END:
		return end_segment(w, e.first, e.second, e.third);
	case ENTRY_CALLED_CODE:
		list_called_code(w, (struct range){e.first, e.first + 1}, (struct range){e.second, e.third}, 32, 16);
		return LIST_MORE;
	case PART_END:
		return end_part(w, e.first, e.second, e.third);
	default:
		return list_code_rule(w, (struct range){e.first, e.second}, MAKE_RULE(RULE_INTERPRETER_SP, e.third, 0, w->step.runtime));
	}
}

STEP(slot)
{
	WALK(slot, 0);

	if (w->step.request == LEAVE_FRAME) {
		w->outcome = leave_frame(slot, w, w->sp + 8 * RULE_RUNTIME_N(w->step.rule), 0);
		return 0;
	}

	const u64 *build = runtime_build(w);
	struct script *script = (void *)(build ? *build : 0);
	u64 count = user_word((u64)&script->count), first = w->runtimes.listed;
	enum listing listing = LIST_MORE;

	/* After a part, the script goes on with its next entry. */
	if (!first || w->listed[(first - 1) % MAX_DEPTH].exact != ENTRY_SEGMENT_END)
		first = 0;
#pragma nounroll
	for (int i = 0; i < SCRIPT_ENTRIES && first + i < count && listing == LIST_MORE; i++)
		listing = list_one(slot, (u64)&script->entries[first + i]);
	return end_list(w, user_word((u64)&script->broken) ? LIST_BROKEN : LIST_WHOLE);
}
