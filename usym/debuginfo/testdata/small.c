struct point { int x, y; };
volatile int sink;

static inline __attribute__((always_inline)) void twice(struct point *p) {
  sink = p->x; // line 5
  sink = p->y;
}

__attribute__((noinline)) void first(struct point *p) { twice(p); }
__attribute__((noinline)) void second(struct point *p) {
  for (int i = 0; i < sink; i++) // line 11
    twice(p + i);
}

int main(void) { first(0); second(0); }
