// Makes the compiler inline much of the standard library. It is compiled twice,
// with PART as 1 and 2, so that units share templates and the linker drops some.
#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <vector>

template <class T> static long churn(std::vector<T> items) {
  std::stable_sort(items.begin(), items.end());
  std::map<T, std::deque<T>> groups;
  for (auto &item : items) groups[item].push_front(item);
  std::sort(items.begin(), items.end(), [&](auto &a, auto &b) { return groups[a].size() < groups[b].size(); });
  return groups.at(items.back()).size();
}

#if PART == 1
long words(int count, char **texts) { return churn(std::vector<std::string>(texts, texts + count)); }
#else
long words(int, char **);
int main(int argc, char **argv) { return words(argc, argv) + churn(std::vector<long>(argc, 3)) + churn<std::string>({"a"}); }
#endif
