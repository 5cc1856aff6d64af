package ksyms

// kernelStart is the lowest address of the kernel's half.
const kernelStart = 1 << 63
