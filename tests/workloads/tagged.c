// Makes one system call whose six arguments are known. The third is an address, with a tag where the processor allows one.
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  char text[] = "tagged";
  unsigned long address = (unsigned long)text;
#ifdef __aarch64__
  address |= 0xabul << 56;
#endif
  syscall(SYS_getpriority, 11, 22, address, 44, 55, 66);
}
