/* GMP's inner loops are assembly without call-frame information. */
#include "stepped.h"

typedef struct { int allocated, size; unsigned long *limbs; } number[1];
void __gmpz_init(number), __gmpz_ui_pow_ui(number, unsigned long, unsigned long);
void __gmpz_mul(number, number, number), __gmpz_add(number, number, number), __gmpz_gcd(number, number, number);
void __gmpz_tdiv_q(number, number, number), __gmpz_mul_2exp(number, number, unsigned long);
char *__gmpz_get_str(char *, int, number);

int main(void) {
  number a, b, c;
  __gmpz_init(a), __gmpz_init(b), __gmpz_init(c);
  START_STEPPING();
  __gmpz_ui_pow_ui(a, 3, 400);
  __gmpz_ui_pow_ui(b, 7, 90);
  __gmpz_mul(c, a, b);
  __gmpz_add(c, c, b);
  __gmpz_mul_2exp(c, c, 77);
  __gmpz_tdiv_q(c, c, a);
  __gmpz_gcd(a, c, b);
  return !__gmpz_get_str(0, 10, c);
}
