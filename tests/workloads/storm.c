// Usage: storm THREADS N
// Each thread calls lseek(-1, i, thread) for i from 0 to N-1, as fast as it can.
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long calls;
static pthread_barrier_t start;

static void *seek(void *thread) {
  pthread_barrier_wait(&start);
  for (long i = 0; i < calls; i++)
    syscall(SYS_lseek, -1, i, (long)thread);
  return NULL;
}

int main(int argc, char **argv) {
  long count = atol(argv[1]);
  pthread_t threads[count];
  calls = atol(argv[2]);
  pthread_barrier_init(&start, NULL, count);
  for (long i = 0; i < count; i++)
    pthread_create(&threads[i], NULL, seek, (void *)i);
  for (long i = 0; i < count; i++)
    pthread_join(threads[i], NULL);
  return 0;
}
