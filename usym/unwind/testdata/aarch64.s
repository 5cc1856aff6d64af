// Frames for made-up stacks on arm64. It is never run. A label that ends in _back follows a call.
	.text
	.globl _start
_start:	mov x0, sp
	bl framed
start_back:
	udf #0

leaf:	.cfi_startproc
	ret
	.cfi_endproc

// Its record lies in the middle of its frame.
framed:	.cfi_startproc
	hint #25
	.cfi_negate_ra_state
	sub sp, sp, #48
	.cfi_def_cfa_offset 48
framed_unsaved:
	stp x29, x30, [sp, #16]
	.cfi_offset x29, -32
	.cfi_offset x30, -24
	add x29, sp, #16
	blr x0
framed_back:
	udf #0
	.cfi_endproc

// It says that the return address is still in the link register.
forgets: .cfi_startproc
	bl leaf
forgets_back:
	udf #0
	.cfi_endproc

clone:	.cfi_startproc
	mov x8, #220
	svc #0
cloned:	cbz x0, 1f
	ret
1:	udf #0
	.cfi_endproc

	nop
restorer:
	mov x8, #139
	svc #0

// The rest has no rules.
veneer:	adrp x16, leaf
	br x16

bare:	sub sp, sp, #32
	stp x29, x30, [sp]
	cbz x0, 1f
	bl leaf
bare_back:
	ldp x29, x30, [sp]
	add sp, sp, #32
	ret
1:	udf #0

// It never returns, and is followed by a function that does.
endless: stp x29, x30, [sp, #-48]!
	mov x29, sp
	bl leaf
endless_back:
	stp x29, x30, [sp, #-16]!
	ldp x29, x30, [sp], #16
	ret

// Likewise, but it leaves x29 to its caller.
recordless: str x30, [sp, #-16]!
	bl leaf
recordless_back:
	udf #0

calls_spin: stp x29, x30, [sp, #-16]!
	mov x29, sp
	bl spin
calls_spin_back:
	ldp x29, x30, [sp], #16
	ret
spin:	b spin
