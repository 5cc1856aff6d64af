#include <signal.h>

#define FUNCTION __attribute__((noipa))

/* The test takes this signal as its cue to start stepping, and drops it. */
#define START_STEPPING() raise(SIGUSR2)

/* Keeps the call before it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")
