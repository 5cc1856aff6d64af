// Usage: routes ROUTE [N]
// Reaches hit(), which calls getppid(), by routes that are known by construction.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CALLED __attribute__((noipa))
#define FRAME(size) char frame[size]; fill(frame, size)

CALLED void fill(char *frame, long size) { memset(frame, 1, size); }
CALLED void hit(long tag) { getppid(); }
CALLED void left(long tag) { FRAME(40); hit(tag); }
CALLED void right(long tag) { FRAME(200); hit(tag); }

// N times by left, and 2N times by right.
CALLED void both(long n) {
  for (long i = 0; i < 3 * n; i++)
    (i % 3 ? right : left)(i);
}

CALLED void deep(long n) { n > 1 ? deep(n - 1) : hit(0); }

// N frames of 64 KiB, all of them written to.
CALLED void wide(long n) { FRAME(65536); n > 1 ? wide(n - 1) : hit(0); }

// N frames of 1 MiB, hardly touched.
CALLED void sparse(long n) {
  char frame[1 << 20];
  fill(frame, 1);
  n > 1 ? sparse(n - 1) : hit(0);
}

CALLED void forked(long n) {
  for (long i = 0; i < n; i++) {
    if (!fork()) {
      left(0);
      _exit(0);
    }
    wait(NULL);
  }
}

CALLED void *thread(void *n) { both((long)n); return NULL; }

CALLED void threads(long n) {
  pthread_t all[4];
  for (int i = 0; i < 4; i++)
    pthread_create(&all[i], NULL, thread, (void *)n);
  for (int i = 0; i < 4; i++)
    pthread_join(all[i], NULL);
}

CALLED void nap(long n) {
  while (n--)
    clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = 5000000}, NULL);
}

// Spends N ms of CPU time, nearly all of it in the kernel.
CALLED void zeros(long n) {
  static char buffer[1 << 20];
  for (int fd = open("/dev/zero", O_RDONLY); clock() < n * 1000;)
    if (read(fd, buffer, sizeof buffer) < 0)
      exit(1);
}

// Tags every event of both(N), waits for the end of its input, and then releases each tag.
CALLED void release(long tag) {}
CALLED void owners(long n) {
  both(n);
  for (char byte; read(0, &byte, 1) > 0;) {}
  for (long i = 0; i < 3 * n; i++)
    release(i);
}

#define ROUTE(name) {#name, name}
static const struct { const char *name; void (*run)(long); } routes[] = {
    ROUTE(both), ROUTE(deep), ROUTE(wide), ROUTE(sparse), ROUTE(forked), ROUTE(threads), ROUTE(nap), ROUTE(zeros), ROUTE(owners)};

int main(int argc, char **argv) {
  for (unsigned i = 0; i < sizeof routes / sizeof *routes; i++)
    if (!strcmp(argv[1], routes[i].name))
      routes[i].run(argc > 2 ? atol(argv[2]) : 1);
}
