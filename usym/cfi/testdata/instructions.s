# Every call-frame instruction that compilers leave out.
	.globl	everything
	.type	everything, @function
everything:
	.cfi_startproc
	nop
	.cfi_escape 0x05, 3, 2		# offset_extended rbx
	.cfi_escape 0x11, 12, 0x7e	# offset_extended_sf r12, -2
	.cfi_escape 0x2f, 13, 3		# GNU_negative_offset_extended r13
	.cfi_escape 0x2e, 32		# GNU_args_size
	.cfi_offset 17, -64		# xmm0
	.skip	100, 0x90
	.cfi_escape 0x06, 3		# restore_extended rbx
	.cfi_val_offset %r14, -24
	.cfi_escape 0x15, 15, 0x7c	# val_offset_sf r15, -4
	.skip	1000, 0x90
	.cfi_remember_state
	.cfi_escape 0x12, 6, 0x7c	# def_cfa_sf rbp, -4
	.cfi_register %rbp, %r9
	nop
	.cfi_remember_state
	.cfi_escape 0x13, 0x7a		# def_cfa_offset_sf -6
	.cfi_same_value %rbp
	.cfi_undefined %r12
	.skip	70000, 0x90
	.cfi_restore_state
	nop
	.cfi_restore_state
	nop
	.cfi_escape 0x0f, 2, 0x77, 8	# def_cfa_expression
	.cfi_escape 0x10, 3, 2, 0x77, 0	# expression rbx
	.cfi_escape 0x16, 6, 2, 0x77, 0	# val_expression rbp
	nop
	.cfi_def_cfa_register %rsp
	.cfi_restore %rbp
	ret
	.cfi_endproc
	.size	everything, . - everything
	.section .note.GNU-stack, "", @progbits
