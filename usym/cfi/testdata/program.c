/* Functions with frames of several shapes. */
#include <alloca.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

FUNCTION void use(void *memory) { *(volatile char *)memory = 1; }
FUNCTION void fixed(void) { char a[200]; use(a); }
FUNCTION void variable(int n) { use(alloca(n)); fixed(); }
FUNCTION void realigned(int n) { _Alignas(64) char a[64]; use(a); use(alloca(n)); variable(n); }
FUNCTION void huge(void) { char a[16 << 20]; use(a); }

int main(int argc, char **argv) {
  realigned(argc);
  return getppid() == 0;
}
