#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

unsigned short app_tick_semaphore __attribute__((section(".probes")));
long table[8];

void tick(short level) { STAP_PROBE3(app, tick, level, -7, table[2]); }
int main(void) {}
