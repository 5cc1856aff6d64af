package code

// The kernel runs the instruction that a uprobe displaces, and judges it by its opcode byte
// alone. It takes a vector instruction for the plain one with that byte: it refuses vmovd as
// "outs", and leaves out vpbroadcastb as a "jp" that goes nowhere, which corrupts the program.
// glibc's memset and strchr start with those. A script cannot see vector registers, so the
// breakpoint can as well go after such an instruction.
//
// A refusal is checked here too, since the kernel reports none for a file that is not yet mapped.

import (
	"fmt"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// These follow arch/x86/kernel/uprobes.c.
const (
	refusedPrefixes = "\x26\x2e\x36\x3e\xf0"
	otherPrefixes   = "\x64\x65\x66\x67\xf2\xf3"
	refusedOpcodes  = "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x6c\x6d\x6e\x6f\x82\x9a" +
		"\xcc\xcd\xce\xcf\xd4\xd5\xd6\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xf4\xfa\xfb"
	// controlOpcodes are those that it emulates, or after which it does not restore the instruction pointer.
	controlOpcodes = "\x70\x71\x72\x73\x74\x75\x76\x77\x78\x79\x7a\x7b\x7c\x7d\x7e\x7f\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff"
)

// vectorPrefixes has the length of each prefix that makes an instruction VEX or EVEX.
var vectorPrefixes = map[byte]int{0xc5: 2, 0xc4: 3, 0x62: 4}

// Breakpoint returns the address at which a uprobe can stand for one at the given address.
func Breakpoint(rules *cfi.Table, address uint64) (uint64, error) {
	for at := address; ; {
		text, err := rules.File().ReadAddress(at, x86.MaxLen)
		if err != nil || bearsUprobe(text) {
			return at, err
		}
		inst, ok := x86.Decode(text)
		if at += uint64(inst.Len); !ok || !changesOnlyVectors(&inst) || mayBeJumpedTo(rules, at) {
			return 0, fmt.Errorf("the kernel cannot probe the instruction at %#x; try a later offset", address)
		}
	}
}

func bearsUprobe(text []byte) bool {
	among := func(set string, b byte) bool { return strings.IndexByte(set, b) >= 0 }
	for len(text) > 0 && among(otherPrefixes, text[0]) {
		text = text[1:]
	}
	if len(text) == 0 {
		return false
	}
	if length := vectorPrefixes[text[0]]; length > 0 {
		return len(text) > length && !among(refusedOpcodes+controlOpcodes, text[length])
	}
	return !among(refusedPrefixes+refusedOpcodes, text[0])
}

func changesOnlyVectors(inst *x86asm.Inst) bool {
	switch inst.Op {
	case x86asm.VZEROUPPER, x86asm.VZEROALL:
		return true
	case x86asm.VPCMPESTRI, x86asm.VPCMPISTRI: // They write to ecx.
		return false
	}
	result, _ := inst.Args[0].(x86asm.Reg)
	return x86asm.X0 <= result && result <= x86asm.K7
}

// mayBeJumpedTo looks at the direct jumps of the address's own function.
func mayBeJumpedTo(rules *cfi.Table, address uint64) bool {
	function, ok := FunctionAt(rules, address)
	if !ok || function.Address == address {
		return true
	}
	text, err := rules.File().ReadAddress(function.Address, function.Size)
	for at, inst := range x86.All(text, function.Address) {
		if target, direct := x86.Target(inst, at); direct && target == address {
			return true
		}
	}
	return err != nil
}
