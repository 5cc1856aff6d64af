/* Calls functions whose first emulated instructions are a push, a call, a branch and a jump, and prints the time of a call. */
#include <stdio.h>
#include <time.h>

#define KEEP __attribute__((noipa))
#define ROUNDS 20000

KEEP long helper(long n) { return 2 * n; }
KEEP long probed_pushes(long n) { return helper(n) * n; }
KEEP long probed_calls(long n) { return helper(n) - 1; }
KEEP long probed_branches(long n) { return n > 9 ? helper(n) - 1 : 0; }
KEEP long probed_jumps(long n) { return helper(n - 1); }

int main(void)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < ROUNDS; i++)
		probed_pushes(2), probed_calls(2), probed_branches(2), probed_jumps(2);
	clock_gettime(CLOCK_MONOTONIC, &end);
	fprintf(stderr, "ns_per_call %.1f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / (4 * ROUNDS));
}
