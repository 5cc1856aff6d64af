struct pair { long a, b; };
struct large { long a, b, c; };
struct point { double x, y, z; };
struct mixed { float f; double d; };
struct __attribute__((aligned(16))) raised { long a, b; };
struct wide { __int128 n; };

struct large returns(long first) { return (struct large){first}; }
void floats(struct point p, struct mixed m, struct point q, struct point r, double d, int n) {}
void even(int a, struct raised r, struct wide w, int b, __int128 late, int after) {}
void spills(struct pair p, struct pair q, struct pair r, int a, struct pair s, char c) {}
int main(void) {}
