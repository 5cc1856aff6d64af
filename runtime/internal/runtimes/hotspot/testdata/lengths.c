/* Reads instructions as hexadecimal words, with their first byte lowest, and prints the length that the step gives each. */
#include <stdbool.h>
#include <stdio.h>

typedef unsigned long long u64;
typedef unsigned int u32;
typedef unsigned short u16;
typedef unsigned char u8;

#define INLINE static

#include "../x86/lengths.h"

int main(void)
{
	for (u64 code; scanf("%llx", &code) == 1;)
		printf("%llu\n", instruction_bytes(code));
	return 0;
}
