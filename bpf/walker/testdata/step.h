/* The step of a made-up runtime. Its build is the address of a script, which the test writes. */
#include "runtime.h"

#include ARCH_HEADER(frame.h)

#define SCRIPT_FRAMES 8

struct script {
	u64 frames; /* to list, at these anchors */
	u64 anchors[SCRIPT_FRAMES];
	u64 broken;
	u64 generated_frame_bytes; /* 0 to leave generated code alone */
};

#define SCRIPT(member) user_word(script + __builtin_offsetof(struct script, member))

STEP(slot)
{
	WALK(slot, 0);

	if (w->step.request == LEAVE_FRAME) {
		w->outcome = leave_frame(slot, w, w->sp + 8 * RULE_RUNTIME_N(w->step.rule), 0);
		return 0;
	}

	const u64 *build = runtime_build(w);
	u64 script = build ? *build : 0;

	if (w->step.request == LEAVE_GENERATED_CODE && SCRIPT(generated_frame_bytes)) {
		w->outcome = add_runtime_frame(w, (struct frame){w->pc, .runtime = w->step.runtime});
		if (w->outcome == WALKING)
			w->outcome = leave_frame(slot, w, w->sp + SCRIPT(generated_frame_bytes), 0);
	}
	if (w->step.request != LIST_FRAMES)
		return 0;
#pragma nounroll
	for (int i = 0; i < SCRIPT_FRAMES && i < SCRIPT(frames); i++)
		if (list_frame(w, user_word(script + 8 + 8 * i), i, 0) != LIST_MORE)
			break;
	return end_list(w, SCRIPT(broken) ? LIST_BROKEN : LIST_WHOLE);
}
