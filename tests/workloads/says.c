// Usage: says FILE
// Calls say() with the contents of the file.
#include <stdio.h>

__attribute__((noipa)) void say(const char *text) {}

int main(int argc, char **argv) {
  static char text[4096];
  if (!fread(text, 1, sizeof text - 1, fopen(argv[1], "r")))
    return 1;
  say(text);
  return 0;
}
