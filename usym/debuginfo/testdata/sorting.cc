// A smaller library.cc.
#include <algorithm>

#if PART == 1
void words(int count, char **texts) { std::sort(texts, texts + count); }
#else
void words(int, char **);
int main(int argc, char **argv) {
  words(argc, argv);
  std::sort(argv, argv + argc);
  std::stable_sort(argv[0], argv[1]);
}
#endif
