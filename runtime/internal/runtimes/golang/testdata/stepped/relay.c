//go:build cgo
// +build cgo

#include "_cgo_export.h"

void relay(void) {
  callback();
  __asm__ volatile("");
}
