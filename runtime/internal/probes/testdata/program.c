#include <stdlib.h>
#include <sys/sdt.h>

#define FUNCTION __attribute__((noipa))

volatile long sink;

FUNCTION long add(long left, int right) { return left + right; }
FUNCTION long add_one(long n) { return n + 1; }
extern long plus(long, int) __attribute__((alias("add")));

FUNCTION long forwards(long n) { return add_one(n * 3); }
FUNCTION long dispatches(long (*to)(long), long n) { return to(n); }

/* Its first instruction has five bytes. */
__asm__(".text; .globl wide; .type wide, @function; wide: mov $1, %eax; ret; .size wide, . - wide");

int main(int count, char **words)
{
	for (long i = atol(words[1]); i > 0; i--) {
		sink = add(i, 2);
		DTRACE_PROBE2(shop, sale, i, (unsigned char)count);
	}
	DTRACE_PROBE2(shop, sale, sink, (unsigned char)count);
	DTRACE_PROBE(depot, restock);
	return 0;
}
