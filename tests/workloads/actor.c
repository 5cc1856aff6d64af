// Usage: actor WORD...
// Acts out the words in turn: see act(). "event" prints the pid, the time and the
// address of the function NAME, as a probe would report them. "call" calls that
// function, which makes the system call getppid.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "machine.h"

#ifndef NAME
#define NAME actor
#endif

int variable[2000];

// It has a page to itself, so that the page can be moved.
__attribute__((aligned(4096), section("own"))) void NAME(void) {
  getppid_inline();
  asm volatile(".subsection 1; nop; .balign 4096; .subsection 0");
}

static sigset_t resume;

static void event(void *address) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  dprintf(1, "%d %lld %p\n", getpid(), now.tv_sec * 1000000000LL + now.tv_nsec, address);
}

static void *map_code(void *at) {
  void *page = mmap(at, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
  if (page == MAP_FAILED) err(1, "mmap");
  return page;
}

__attribute__((noipa)) static void *act(void *script) {
  static void *library, *target = NAME;
  for (char **word = script; *word; word++) {
#define IS(name) !strcmp(*word, name)
    char byte;
    pthread_t thread;
    if (IS("event")) event(target);
    if (IS("call")) ((void (*)(void))target)();
    if (IS("hold")) dprintf(1, "holding %d\n", getpid()), sigwait(&resume, &(int){0});
    if (IS("data")) event(variable + 1999);
    if (IS("pause") && (dprintf(1, "paused\n"), read(0, &byte, 1) != 1)) exit(1);
    if (IS("exec")) execv(word[1], word + 1), err(1, "exec");
    if (IS("fork") && fork()) exit(wait(NULL) < 0);
    if (IS("fork-as")) {
      pid_t wanted = atoi(*++word);
      struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (long)&wanted, .set_tid_size = 1};
      if (syscall(SYS_clone3, &how, sizeof how)) exit(wait(NULL) < 0);
    }
    if (IS("open")) target = dlsym(library = dlopen(word[1], RTLD_NOW), word[2]), word += 2;
    if (IS("close")) dlclose(library);
    if (IS("anonymous")) map_code(target);
    if (IS("leave-main")) pthread_create(&thread, NULL, act, word + 1), pthread_exit(NULL);
    if (IS("move")) {
      char copy[4096];
      memcpy(copy, target, sizeof copy);
      memcpy(map_code(target), copy, sizeof copy);
      __builtin___clear_cache(target, target + sizeof copy);
    }
    if (IS("flood"))
      for (int i = 0; i < 20000; i++) munmap(map_code(NULL), 4096);
    if (IS("memfd")) {
      int fd = memfd_create("copy", 0), c;
      FILE *in = fopen(word[1], "r"), *out = fdopen(fd, "w");
      while ((c = getc(in)) != EOF) putc(c, out);
      fflush(out);
      fexecve(fd, word + 1, environ);
    }
  }
  exit(0);
}

int main(int argc, char **argv) {
  sigaddset(&resume, SIGUSR1);
  sigprocmask(SIG_BLOCK, &resume, NULL);
  act(argv + 1);
}
