# Code for made-up stacks. It is never run. A label that ends in _back is a return address.
	.macro	function name
	.p2align 4
\name:	.cfi_startproc
	.endm

	.globl	_start
function _start
	.cfi_undefined %rip
	call	pushes
start_back:
	hlt
	.cfi_endproc

function leaf
	ret
	.cfi_endproc

function pushes
	push	%rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	call	leaf
pushes_back:
	ret
	.cfi_endproc

function omits_push
	push	%rbx
	call	leaf
omits_push_back:
	pop	%rbx
	ret
	.cfi_endproc

function by_rbx
	.cfi_def_cfa %rbx, 16
	call	leaf
by_rbx_back:
	ret
	.cfi_endproc

function loses_rbx
	.cfi_undefined %rbx
	ret
	.cfi_endproc

function by_rbp
	.cfi_def_cfa %rbp, 16
	.cfi_offset %rbp, -16
	call	leaf
by_rbp_back:
	ret
	.cfi_endproc

function never_returns
	.cfi_def_cfa_offset 32
	call	leaf
	.cfi_endproc
follows:
	.cfi_startproc
	ret
	.cfi_endproc

function in_register
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %rdi
	ret
	.cfi_endproc

function by_values
	.cfi_val_offset %rbx, 8
	.cfi_escape 0x16, 16, 3, 0x38, 0x1c, 0x06	# rip is the value of: lit8 minus deref
	ret
	.cfi_endproc

function endless_expression
	.cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff	# skip -3
	ret
	.cfi_endproc

	.p2align 4
	nop
restorer:
	mov	$15, %rax
	syscall

	.p2align 4, 0xcc
bare:	push	%r12
	push	%rbx
	sub	$8, %rsp
	call	leaf
bare_back:
	add	$8, %rsp
	pop	%rbx
	pop	%r12
	ret

bare_switch:
	push	%rbx
	push	%rbp
	je	1f
	jmp	*%rax
	.byte	0x06
1:	pop	%rbp
	pop	%rbx
	ret

bare_loop:
	sub	$24, %rsp
1:	call	leaf
bare_loop_back:
	jmp	1b

# What follows the call is another function, which would return to a stale word.
bare_aborts:
	sub	$8, %rsp
	call	leaf
bare_aborts_back:
	ret

	.p2align 4
	.fill	8, 1, 0x06
opaque:	.fill	8, 1, 0x06	# not instructions

function calls_opaque
	.cfi_def_cfa_offset 16
	call	opaque
calls_opaque_back:
	ret
	.cfi_endproc

	.rept	64
	push	%rbp
	mov	%rsp, %rbp
	leave
	ret
	.endr
framed:	push	%rbp
	mov	%rsp, %rbp
	call	framed
framed_back:
	.fill	16, 1, 0x06
