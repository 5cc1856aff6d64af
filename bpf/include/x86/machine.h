/* What every C file may need to know of x86-64. */
#pragma once

/* The kernel compiles an atomic add to a locked instruction, which no load or store can pass. */
#define ORDERED_ADD(place, amount) ATOMIC_ADD(place, amount)
