#include <stdio.h>

int main(int count, char **words) {
  while (count--)
    puts(words[count]);
}
