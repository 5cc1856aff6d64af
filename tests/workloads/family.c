// Usage: family [FILE]
// Calls mark(1) in the main thread, mark(2) in another, mark(3) in a child and mark(4) in a
// grandchild whose parent has gone. Each mark also calls getppid(). Given a FILE, it says
// "ready" once the child exists, and both wait for the file to appear.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noipa)) void *mark(void *who) {
  getppid();
  return who;
}

int main(int argc, char **argv) {
  int alive[2];
  pipe(alive);
  pid_t child = fork();
  if (argc > 1 && child)
    puts("ready"), fflush(stdout);
  while (argc > 1 && access(argv[1], F_OK))
    usleep(5000);
  if (!child) {
    mark((void *)3);
    if (!fork()) {
      usleep(20000);
      mark((void *)4);
    }
    return 0;
  }
  pthread_t thread;
  mark((void *)1);
  pthread_create(&thread, NULL, mark, (void *)2);
  pthread_join(thread, NULL);
  close(alive[1]);
  char none;
  return read(alive[0], &none, 1); // It returns when every descendant has ended.
}
