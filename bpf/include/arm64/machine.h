/* What every C file may need to know of arm64. */
#pragma once

#define ORDERED_ADD(place, amount) ATOMIC_ADD(place, amount)
