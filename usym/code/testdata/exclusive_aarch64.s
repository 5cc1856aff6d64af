// Each label says whether a breakpoint there would keep the exclusive store from succeeding.
	.text
	.globl _start
_start:
	ldaxr w8, [x0]
inside_1:	cbz w8, 1f
	clrex
outside_1:	ret
1:	mov w8, 1
	stxr w9, w8, [x0]
	ret

	b 3f
2:	stlxr w9, w2, [x0]
outside_2:	cbz w9, 4f
3:	ldaxr w8, [x0]
inside_2:	cmp w8, w1
	b.eq 2b
4:	ret
