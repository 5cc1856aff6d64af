// The section is linked beyond the reach of a branch.
__attribute__((noipa, section(".far"))) int distant(int n) { return n; }
int tail(int n) { return distant(n + 1); }
int main(void) {}
