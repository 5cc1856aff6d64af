/*
 * A small server with a fault for each of the manual's recipes. It prints "ready", and serves until it is killed.
 *
 * usage: store [crash]
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static void *volatile last_order;

FRAME void checksum(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

FRAME void remember_order(void) { last_order = malloc(64); }

FRAME void look_up_price(void) { pthread_mutex_lock(&prices), pthread_mutex_unlock(&prices); }

FRAME void reload_prices(void) { pthread_mutex_lock(&prices), usleep(80000), pthread_mutex_unlock(&prices); }

FRAME void cancel_order(long *order) { order[2] = 0; }

FRAME void handle(int cancels)
{
	checksum(), remember_order(), look_up_price();
	if (cancels)
		cancel_order(NULL);
}

FRAME void *reloader(void *unused)
{
	pthread_setname_np(pthread_self(), "reloader");
	for (;; usleep(100000))
		reload_prices();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	pthread_create(&thread, NULL, reloader, NULL);
	puts("ready");
	for (fflush(stdout);; usleep(1000))
		handle(argc > 1);
}
