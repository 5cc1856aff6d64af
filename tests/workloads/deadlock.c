/*
 * Two threads, "teller" and "auditor", take two locks in opposite orders. Once both are asleep it
 * prints "deadlocked PID", and waits for a signal.
 *
 * usage: deadlock [busy|fork]
 *   busy  two more threads: "spinner" never leaves its loop, and "dozer" sleeps for moments
 *   fork  all of it happens in a child
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static _Atomic int tids[2], spinning, dozing;

static inline __attribute__((always_inline)) void take_both(int who, pthread_mutex_t *first, pthread_mutex_t *second)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both_hold_one);
	tids[who] = gettid();
	pthread_mutex_lock(second);
	pthread_mutex_unlock(first);
}

FRAME void *transfer(void *unused)
{
	prctl(PR_SET_NAME, "teller");
	take_both(0, &accounts, &ledger);
	return unused;
}

FRAME void *audit(void *unused)
{
	prctl(PR_SET_NAME, "auditor");
	take_both(1, &ledger, &accounts);
	return unused;
}

FRAME void *spin(void *unused)
{
	prctl(PR_SET_NAME, "spinner");
	for (;;)
		spinning = 1;
}

FRAME void *doze(void *unused)
{
	prctl(PR_SET_NAME, "dozer");
	for (;; dozing = 1)
		usleep(200);
}

/* The kernel names the system call only of a thread that has left its CPU. */
static int in_futex(int tid)
{
	char path[64];
	int number = 0;

	sprintf(path, "/proc/self/task/%d/syscall", tid);

	FILE *file = fopen(path, "r");

	if (file) {
		fscanf(file, "%d", &number);
		fclose(file);
	}
	return number == SYS_futex;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	pthread_t thread;

	if (!strcmp(mode, "fork")) {
		if (fork())
			return wait(NULL) < 0;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	pthread_barrier_init(&both_hold_one, NULL, 2);
	pthread_create(&thread, NULL, transfer, NULL);
	pthread_create(&thread, NULL, audit, NULL);
	if (!strcmp(mode, "busy")) {
		pthread_create(&thread, NULL, spin, NULL);
		pthread_create(&thread, NULL, doze, NULL);
		while (!spinning || !dozing)
			usleep(1000);
	}
	while (!in_futex(tids[0]) || !in_futex(tids[1]))
		usleep(1000);
	printf("deadlocked %d\n", getpid());
	fflush(stdout);
	return pause();
}
