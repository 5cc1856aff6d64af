package cfi

import "bytes"

type x86Processor struct{}

func (x86Processor) mend(*Rule) {}

func (x86Processor) countFramePrologues(code []byte) int {
	const prologue = "\x55\x48\x89\xe5" // push %rbp; mov %rsp,%rbp
	return bytes.Count(code, []byte(prologue))
}
