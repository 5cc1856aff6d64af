package cfi

import (
	"bytes"
	"debug/elf"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

const endbr = "\xf3\x0f\x1e\xfa"

// An x86Pattern recognises a boundary by its code.
type x86Pattern struct {
	code string
	// rare is the index of a byte that is uncommon in code, to search for.
	rare int
	// skip is where the boundary starts, relative to the code.
	skip int
	// halts says that the boundary goes on past the code, up to a hlt.
	halts bool
	rule  func(*arch.Frames) Rule
}

var x86Patterns = []x86Pattern{
	// mov $SYS_rt_sigreturn,%rax (or %eax); syscall
	{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 8, -1, false, signalRule},
	{"\xb8\x0f\x00\x00\x00\x0f\x05", 6, -1, false, signalRule},
	// glibc's __start_context: mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi
	{"\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 2, -1, true, OutermostRule},
	// Boost.Context's make_fcontext: push %rbp; jmp *%rbx; xor %rdi,%rdi; call _exit
	{"\x55\xff\xe3\x48\x31\xff\xe8", 2, 1, true, OutermostRule},
	{"\x55\xff\xe3" + endbr + "\x48\x31\xff\xe8", 2, 1, true, OutermostRule},
	// The child in musl's clone: syscall; test; jnz; xor %ebp,%ebp; pop %rdi; call *%r9
	{"\x0f\x05\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1", 1, 6, true, OutermostRule},
}

const maxPatternExtent = 48

func (x86Processor) findBoundaries(code []byte, address uint64) (found []boundary) {
	for _, p := range x86Patterns {
		for next := p.rare; next < len(code); {
			distance := bytes.IndexByte(code[next:], p.code[p.rare])
			if distance < 0 {
				break
			}
			at := next + distance - p.rare
			next += distance + 1
			if code[at] != p.code[0] || !bytes.HasPrefix(code[at:], []byte(p.code)) {
				continue
			}
			start, end := p.extent(code, at)
			found = append(found, boundary{address + start, address + end, p.rule})
		}
	}
	return found
}

// extent returns where in code the boundary lies, for a match at an index.
func (p x86Pattern) extent(code []byte, at int) (start, end uint64) {
	last := at + len(p.code)
	if p.skip < 0 && bytes.HasSuffix(code[:at], []byte(endbr)) {
		at -= len(endbr)
	}
	for next := last; p.halts && next < at+maxPatternExtent; {
		inst, ok := x86.Decode(code[next:])
		if next += inst.Len; !ok || inst.Op == x86asm.RET {
			break
		} else if inst.Op == x86asm.HLT {
			return uint64(max(at+p.skip, 0)), uint64(next)
		}
	}
	// During a final system call, the pc is just past the end.
	if inst, ok := x86.Decode(code[last:]); ok && x86.IsPadding(&inst) && !bytes.HasPrefix(code[last:], []byte(endbr)) {
		last++
	}
	return uint64(max(at+p.skip, 0)), uint64(last)
}

// entryPoint marks the straight run of code at the entry point as outermost.
// The dynamic loader's has no rules, and hand-written ones rarely say so.
func (x86Processor) entryPoint(file *elffile.File) boundary {
	const maxLength = 256
	start := file.Entry
	code, _ := file.ReadAddress(start, maxLength)
	end, limit := start, start+uint64(len(code))
	// Linkers give a library the start of its code as an entry point, for want
	// of a real one. That is a function which tests something and returns.
	genuine := file.Type == elf.ET_EXEC || file.Interpreter() != ""
	for previous := x86asm.Op(0); end < limit && previous != x86asm.JMP && previous != x86asm.HLT; {
		inst, ok := x86.Decode(code[end-start:])
		if !ok || previous == x86asm.CALL && (x86.IsPadding(&inst) || inst.Op == x86asm.PUSH) {
			break
		}
		target, direct := x86.Target(&inst, end)
		switch {
		case inst.Op == x86asm.RET, direct && inst.Op != x86asm.CALL && !genuine:
			return boundary{}
		case inst.Op == x86asm.CALL && direct && target > end:
			limit = min(limit, target)
		}
		// An entry point hands the initial stack to its first callee.
		genuine = genuine || inst.Op == x86asm.MOV && inst.Args[1] == x86asm.RSP && inst.Args[0] != x86asm.RBP
		end, previous = end+uint64(inst.Len), inst.Op
	}
	if !genuine || start == 0 {
		return boundary{}
	}
	return boundary{start, end, OutermostRule}
}
