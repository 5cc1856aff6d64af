//go:build !cgo

#include "textflag.h"
#include "go_asm.h"

#define SYS_fcntl 25
#define SYS_rt_sigaction 134
#define SYS_rt_sigprocmask 135
#define SYS_getrlimit 163
#define RLIMIT_NOFILE 7
#define RLIMIT_MEMLOCK 8
#define F_GETFD 1

// Go's entry point calls _cgo_init before anything else, if the program defines it.
DATA _cgo_init(SB)/8, $record<>(SB)
GLOBL _cgo_init(SB), NOPTR, $8

// A system call keeps all registers but R0.
TEXT record<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $·recorded(SB), R9
	MOVD $8, R3 // the size of a set of signals
	MOVD ZR, R1 // only read

	MOVD ZR, R10
	ADD  $State_Actions, R9, R2
actions:
	ADD  $1, R10
	ADD  $Sigaction__size, R2
	MOVD R10, R0
	MOVD $SYS_rt_sigaction, R8
	SVC
	CMP  $const_LastSignal, R10
	BLT  actions

	MOVD ZR, R0
	ADD  $State_Mask, R9, R2
	MOVD $SYS_rt_sigprocmask, R8
	SVC

	MOVD ZR, R10
	MOVD $F_GETFD, R1
	ADD  $State_Streams, R9, R11
streams:
	MOVD R10, R0
	MOVD $SYS_fcntl, R8
	SVC
	MOVD R0, (R11)(R10<<3)
	ADD  $1, R10
	CMP  $3, R10
	BLT  streams

	MOVD $SYS_getrlimit, R8
	MOVD $RLIMIT_NOFILE, R0
	ADD  $State_Files, R9, R1
	SVC
	MOVD $RLIMIT_MEMLOCK, R0
	ADD  $State_Memlock, R9, R1
	SVC
	RET
