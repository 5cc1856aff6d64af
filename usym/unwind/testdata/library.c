/* A few thousand lines of the C library: switches, recursion, alloca and assembly. */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include "stepped.h"

int main(void) {
  char text[64];
  regex_t pattern;
  START_STEPPING();
  snprintf(text, sizeof text, "%5s %d %g", "abab", 42, strtod("2.5e10", NULL));
  return regcomp(&pattern, "(ab)+", REG_EXTENDED | REG_NOSUB);
}
