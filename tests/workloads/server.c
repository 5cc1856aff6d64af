// Usage: server N
// The program of a container. It calls getppid() N times at once. When /signals/go
// exists it calls handle() N times, which calls malloc(12345).
#include <stdlib.h>
#include <unistd.h>

void *volatile block;

__attribute__((noipa)) void handle(void) { free(block = malloc(12345)); }

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  for (int i = 0; i < n; i++)
    getppid();
  while (access("/signals/go", F_OK))
    usleep(50000);
  for (int i = 0; i < n; i++)
    handle();
}
