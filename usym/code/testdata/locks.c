// Functions that take a lock. All but the first do one thing that the kernel's uretprobe would upset.
#include <stdio.h>

#define KEEP __attribute__((noipa))
int lock;
void *volatile seen;
void (*volatile callback)(void);

#ifdef __aarch64__
#define SET_STACK "mov sp, %0"
KEEP void await(void) {
  while (__atomic_exchange_n(&lock, 2, __ATOMIC_ACQUIRE))
    asm volatile("mov x0, %0; mov x1, 0; mov x2, 2; mov x8, 98; svc 0" : : "r"(&lock) : "x0", "x1", "x2", "x8", "memory");
}
KEEP void reader(void) { seen = (*(void ***)__builtin_frame_address(0))[1]; }
#else
#define SET_STACK "mov %0, %%rsp"
KEEP void await(void) {
  for (long call = 202; __atomic_exchange_n(&lock, 2, __ATOMIC_ACQUIRE); call = 202)
    asm volatile("syscall" : "+a"(call) : "D"(&lock), "S"(0), "d"(2) : "rcx", "r11", "memory");
}
KEEP void reader(void) { seen = __builtin_return_address(1); }
#endif

#define LOCKED(name, work) \
  KEEP void name(void) { if (!__sync_bool_compare_and_swap(&lock, 0, 1)) await(); work; lock = 0; }
LOCKED(plain, seen = 0)
LOCKED(calls_back, callback())
LOCKED(imports, puts(""))
LOCKED(recurses, if (seen) recurses())
LOCKED(reads_own, seen = __builtin_return_address(0))
LOCKED(has_reader, reader())
LOCKED(switches, asm volatile(SET_STACK : : "r"(seen)))
KEEP void lockless(void) { seen = 0; }

int main(void) {}
