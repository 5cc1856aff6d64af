#pragma once
typedef __builtin_va_list __gnuc_va_list;
typedef __builtin_va_list va_list;
#define va_arg(list, type) __builtin_va_arg(list, type)
