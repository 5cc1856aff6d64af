/* On arm64 YJIT's code keeps frame records, and is left to the native walk as any generated code is. */
#pragma once

#include "../frames.h"

INLINE bool has_unfilled_frame(u32 slot)
{
	return false;
}

INLINE void list_yjit(u32 slot)
{
}
