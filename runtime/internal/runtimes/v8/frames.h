/* What V8's frames have in common on all processors. Offsets are from the frame pointer. */
#pragma once

#include "window.h"

#define FRAME_RETURN 8
#define FRAME_END 16
#define FRAME_MARKER -8 /* a JavaScript frame has its context there */
#define FRAME_FUNCTION -16
#define FRAME_BYTECODE -32
#define FRAME_BYTECODE_OFFSET -40

/* The same, for a JavaScript frame that is read whole. */
struct script_frame {
	u64 bytecode_offset, bytecode, arguments, function, context, caller_fp, caller_pc;
};
