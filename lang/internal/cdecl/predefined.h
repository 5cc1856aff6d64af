/* What a C compiler for 64-bit Linux defines before it reads anything. lang/processor has the rest. */
#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __STDC_VERSION__ 201112L
#define __GNUC__ 12
#define __GNUC_MINOR__ 2
#define __GNUC_PATCHLEVEL__ 0
#define __GNUC_STDC_INLINE__ 1
#define __NO_INLINE__ 1
#define __USER_LABEL_PREFIX__
#define __extension__

#define __linux__ 1
#define __linux 1
#define __gnu_linux__ 1
#define __unix__ 1
#define __ELF__ 1
#define __LP64__ 1
#define _LP64 1

#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __CHAR_BIT__ 8
#define __BIGGEST_ALIGNMENT__ 16
#define __FLT_EVAL_METHOD__ 0

#define __SIZEOF_SHORT__ 2
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG__ 8
#define __SIZEOF_LONG_LONG__ 8
#define __SIZEOF_INT128__ 16
#define __SIZEOF_POINTER__ 8
#define __SIZEOF_SIZE_T__ 8
#define __SIZEOF_WCHAR_T__ 4
#define __SIZEOF_FLOAT__ 4
#define __SIZEOF_DOUBLE__ 8
#define __SIZEOF_LONG_DOUBLE__ 16

#define __SCHAR_MAX__ 127
#define __SHRT_MAX__ 32767
#define __INT_MAX__ 2147483647
#define __LONG_MAX__ 9223372036854775807L
#define __LONG_LONG_MAX__ 9223372036854775807LL

#define __SIZE_TYPE__ unsigned long
#define __PTRDIFF_TYPE__ long
#define __WINT_TYPE__ unsigned int

#define __builtin_offsetof(type, member) ((__SIZE_TYPE__)&((type *)0)->member)
#define __builtin_va_arg(list, type) (*(type *)0)
#define __builtin_types_compatible_p(a, b) 0

/* Notes for the kernel's checker, which come along when a struct is copied from its source. */
#define __user
#define __rcu
#define __iomem
#define __percpu

/* Enough for the kernel's ilog2 in the length of an array. */
#define __builtin_constant_p(x) 1
#define __bits4(x) (((x) > 0) + ((x) > 1) + ((x) > 3) + ((x) > 7))
#define __bits16(x) (__bits4(x) + __bits4((x) >> 4) + __bits4((x) >> 8) + __bits4((x) >> 12))
#define __builtin_clzll(x) (64 - __bits16(x) - __bits16((0ULL + (x)) >> 16) - __bits16((0ULL + (x)) >> 32) - __bits16((0ULL + (x)) >> 48))

/* The parser learns its own types from these. */
int __predefined_declarator;
typedef __SIZE_TYPE__ __predefined_size_t;
typedef __PTRDIFF_TYPE__ __predefined_ptrdiff_t;
typedef __WCHAR_TYPE__ __predefined_wchar_t;
