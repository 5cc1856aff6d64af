/* On arm64, the matchers that PCRE2 compiles are not told from other generated code. */
#pragma once

#include "state.h"

#define MATCHER_HEADER_BYTES 0
#define MATCHER_PROLOGUE_BYTES 0

INLINE u64 find_matcher(u32 slot, struct walk *w, u64 code)
{
	return 0;
}
