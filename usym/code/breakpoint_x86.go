package code

// The kernel runs the instruction that a uprobe displaces, and judges it by its opcode byte
// alone. It takes a vector instruction for the plain one with that byte: it refuses vmovd as
// "outs", and leaves out vpbroadcastb as a "jp" that goes nowhere, which corrupts the program.
// glibc's memset and strchr start with those.

import "strings"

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

func (x86Set) bearsUprobe(text []byte) bool {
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

func (x86Set) isIndivisible(_, _ []byte) bool { return false }
