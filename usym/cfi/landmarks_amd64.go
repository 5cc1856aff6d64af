package cfi

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

const endbr = "\xf3\x0f\x1e\xfa"

// A landmark is code at the edge of a stack, whose rules are commonly missing
// or wrong. One that is returned to without having called starts a byte
// early, since that is where a return address is looked up.
type landmark struct {
	start, end uint64
	rule       func() Rule
}

// A pattern recognises a landmark by its code.
type pattern struct {
	code string
	// rare is the index of a byte that is uncommon in code, to search for.
	rare int
	// skip is where the landmark starts, relative to the code.
	skip int
	// halts says that the landmark goes on past the code, up to a hlt.
	halts bool
	rule  func() Rule
}

var patterns = []pattern{
	// mov $SYS_rt_sigreturn,%rax (or %eax); syscall
	{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 8, -1, false, signalFrame},
	{"\xb8\x0f\x00\x00\x00\x0f\x05", 6, -1, false, signalFrame},
	// glibc's __start_context: mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi
	{"\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff", 2, -1, true, outermost},
	// Boost.Context's make_fcontext: push %rbp; jmp *%rbx; xor %rdi,%rdi; call _exit
	{"\x55\xff\xe3\x48\x31\xff\xe8", 2, 1, true, outermost},
	// The child in musl's clone: syscall; test; jnz; xor %ebp,%ebp; pop %rdi; call *%r9
	{"\x0f\x05\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1", 1, 6, true, outermost},
}

const (
	maxLandmark = 48
	// patternReach is more than a landmark, what precedes it and the instruction after it.
	patternReach = maxLandmark + 32
)

// landmarkAt returns the landmark that holds an address.
func (t *Table) landmarkAt(segment elf.ProgHeader, address uint64) (landmark, bool) {
	marks := t.findPatterns([]landmark{t.entry()}, segment, address, address+1, make([]byte, 2*patternReach+1))
	for _, mark := range sortLandmarks(marks) {
		if mark.start <= address && address < mark.end {
			return mark, true
		}
	}
	return landmark{}, false
}

// landmarks returns those of a segment, in order.
func (t *Table) landmarks(segment elf.ProgHeader) []landmark {
	const chunk, alwaysSearched, mostSearched, mostMarks = 64 << 10, 4 << 20, 1 << 30, 1 << 12
	var marks []landmark
	if entry := t.entry(); entry.start-segment.Vaddr < segment.Filesz && entry.end > entry.start {
		marks = append(marks, entry)
	}
	// The patterns belong to C libraries and Go's runtime. A large file that
	// links to others is not worth reading for them.
	if segment.Filesz <= alwaysSearched || len(t.file.Needed()) == 0 {
		buffer := make([]byte, min(chunk, segment.Filesz)+2*patternReach)
		for from := segment.Vaddr; from < segment.Vaddr+min(segment.Filesz, mostSearched) && len(marks) < mostMarks; from += chunk {
			marks = t.findPatterns(marks, segment, from, from+chunk, buffer)
		}
	}
	return sortLandmarks(marks)
}

func sortLandmarks(marks []landmark) []landmark {
	slices.SortStableFunc(marks, func(a, b landmark) int { return cmp.Compare(a.start, b.start) })
	return marks
}

// findPatterns appends the landmarks that reach into a range of addresses.
func (t *Table) findPatterns(marks []landmark, segment elf.ProgHeader, from, to uint64, buffer []byte) []landmark {
	base := from - min(patternReach, from-segment.Vaddr)
	size := min(to+patternReach, segment.Vaddr+segment.Filesz) - base
	n, _ := t.file.ReadAt(buffer[:size], int64(base-segment.Vaddr+segment.Off))
	code := buffer[:n]
	for _, p := range patterns {
		for next := p.rare; next < len(code); {
			found := bytes.IndexByte(code[next:], p.code[p.rare])
			if found < 0 {
				break
			}
			at := next + found - p.rare
			next += found + 1
			if code[at] != p.code[0] || !bytes.HasPrefix(code[at:], []byte(p.code)) {
				continue
			}
			start, end := p.extent(code, at)
			if mark := (landmark{base + start, base + end, p.rule}); mark.start < to && mark.end > from {
				marks = append(marks, mark)
			}
		}
	}
	return marks
}

// extent returns where in code the landmark lies, for a match at an index.
func (p pattern) extent(code []byte, at int) (start, end uint64) {
	last := at + len(p.code)
	if p.skip < 0 && bytes.HasSuffix(code[:at], []byte(endbr)) {
		at -= len(endbr)
	}
	for next := last; p.halts && next < at+maxLandmark; {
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

// findEntry marks the straight run of code at the entry point as outermost.
// The dynamic loader's has no rules, and hand-written ones rarely say so.
func (t *Table) findEntry() landmark {
	const maxLength = 256
	start := t.file.Entry
	code, _ := t.file.ReadAddress(start, maxLength)
	end, limit := start, start+uint64(len(code))
	// Linkers give a library the start of its code as an entry point, for want
	// of a real one. That is a function which tests something and returns.
	genuine := t.file.Type == elf.ET_EXEC || t.file.Interpreter() != ""
	for previous := x86asm.Op(0); end < limit && previous != x86asm.JMP && previous != x86asm.HLT; {
		inst, ok := x86.Decode(code[end-start:])
		if !ok || previous == x86asm.CALL && (x86.IsPadding(&inst) || inst.Op == x86asm.PUSH) {
			break
		}
		target, direct := x86.Target(&inst, end)
		switch {
		case inst.Op == x86asm.RET, direct && inst.Op != x86asm.CALL && !genuine:
			return landmark{}
		case inst.Op == x86asm.CALL && direct && target > end:
			limit = min(limit, target)
		}
		// An entry point hands the initial stack to its first callee.
		genuine = genuine || inst.Op == x86asm.MOV && inst.Args[1] == x86asm.RSP && inst.Args[0] != x86asm.RBP
		end, previous = end+uint64(inst.Len), inst.Op
	}
	if !genuine || start == 0 {
		return landmark{}
	}
	return landmark{start, end, outermost}
}
