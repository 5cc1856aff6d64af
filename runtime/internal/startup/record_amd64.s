//go:build !cgo

#include "textflag.h"
#include "go_asm.h"

#define SYS_rt_sigaction 13
#define SYS_rt_sigprocmask 14
#define SYS_fcntl 72
#define SYS_getrlimit 97
#define SYS_arch_prctl 158
#define RLIMIT_NOFILE 7
#define RLIMIT_MEMLOCK 8
#define F_GETFD 1
#define ARCH_SET_FS 0x1002

// Go's entry point calls _cgo_init before anything else, if the program defines it.
DATA _cgo_init(SB)/8, $record<>(SB)
GLOBL _cgo_init(SB), NOPTR, $8

GLOBL threadLocal<>(SB), NOPTR, $16

// A system call keeps all registers but AX, CX and R11.
TEXT record<>(SB), NOSPLIT|NOFRAME, $0
	LEAQ ·recorded(SB), R8
	MOVQ $8, R10 // the size of a set of signals
	XORL SI, SI  // only read

	XORL DI, DI
	LEAQ State_Actions(R8), DX
actions:
	INCL DI
	ADDQ $Sigaction__size, DX
	MOVL $SYS_rt_sigaction, AX
	SYSCALL
	CMPL DI, $const_LastSignal
	JLT  actions

	XORL DI, DI
	LEAQ State_Mask(R8), DX
	MOVL $SYS_rt_sigprocmask, AX
	SYSCALL

	MOVL $F_GETFD, SI
streams:
	MOVL $SYS_fcntl, AX
	SYSCALL
	MOVQ AX, State_Streams(R8)(DI*8)
	INCL DI
	CMPL DI, $3
	JLT  streams

	MOVL $RLIMIT_NOFILE, DI
	LEAQ State_Files(R8), SI
	MOVL $SYS_getrlimit, AX
	SYSCALL

	MOVL $RLIMIT_MEMLOCK, DI
	LEAQ State_Memlock(R8), SI
	MOVL $SYS_getrlimit, AX
	SYSCALL

	// The runtime leaves it to _cgo_init to give the first thread its local storage: the word below FS.
	MOVL $ARCH_SET_FS, DI
	LEAQ threadLocal<>+8(SB), SI
	MOVL $SYS_arch_prctl, AX
	SYSCALL
	RET
