/* Both sides of clone3, clone and vfork. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#include "stepped.h"

FUNCTION void *work(void *argument) { return argument; }
FUNCTION int cloned(void *argument) { return 0; }

int main(void) {
  static char stack[1 << 16];
  pthread_t thread;
  START_STEPPING();
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
  waitpid(clone(cloned, stack + sizeof stack, CLONE_VM | CLONE_VFORK, NULL), NULL, __WALL);
  if (vfork() == 0) _exit(0);
  wait(NULL);
  return 0;
}
