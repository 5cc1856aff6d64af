/*
 * A tiny JIT compiler. Each word on standard input becomes a function of that name, noted in the
 * perf map and run once: it calls hit. A word that starts with '=' replaces the last function.
 * A '.' runs that again, and a '<' makes the one before it the last.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const unsigned body[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
enum { SLOT = 32 };
#else
/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const unsigned char body[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
enum { SLOT = 16 };
#endif

__attribute__((noinline)) int hit(void)
{
	return getppid() + 1;
}

int main(void)
{
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64], word[64];

	sprintf(path, "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	while (scanf("%63s", word) == 1) {
		int replaces = word[0] == '=';

		if (word[0] == '<') {
			code -= SLOT;
			continue;
		}
		if (word[0] != '.') {
			code += replaces ? 0 : SLOT;
			memcpy(code, body, sizeof(body));
			__builtin___clear_cache(code, code + sizeof(body));
			fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(body), word + replaces);
			fflush(map);
		}
		((int (*)(int (*)(void)))code)(hit);
	}
	return 0;
}
