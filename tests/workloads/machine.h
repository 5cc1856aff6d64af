// What a workload has to spell in each architecture's own instructions.
#include <sys/syscall.h>

// Makes the system call getppid from within the caller, which stays a leaf.
__attribute__((always_inline)) static inline void getppid_inline(void) {
#ifdef __aarch64__
  __asm__ volatile("mov x8, %0; svc 0" : : "i"(SYS_getppid) : "x0", "x8");
#else
  long call = SYS_getppid;
  __asm__ volatile("syscall" : "+a"(call) : : "rcx", "r11");
#endif
}
