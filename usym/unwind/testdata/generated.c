/* PCRE2 compiles a pattern to code that has neither rules nor a frame pointer. */
#include <stddef.h>
#include <string.h>
#include "stepped.h"

void *pcre2_compile_8(const char *, size_t, unsigned, int *, size_t *, void *);
int pcre2_jit_compile_8(void *, unsigned);
void *pcre2_match_data_create_8(unsigned, void *);
int pcre2_jit_match_8(void *, const char *, size_t, size_t, unsigned, void *, void *);

int main(void) {
  const char *pattern = "(?i)\\b(int|long)\\s+([a-z]+)_\\2\\d{2,}", *text = "static unsigned intern, long ab_ac1; extern Int count_count42;";
  int error;
  size_t where;
  void *code = pcre2_compile_8(pattern, strlen(pattern), 0, &error, &where, NULL);
  void *match = pcre2_match_data_create_8(4, NULL);
  pcre2_jit_compile_8(code, 1);
  START_STEPPING();
  return pcre2_jit_match_8(code, text, strlen(text), 0, 0, match, NULL) != 3;
}
