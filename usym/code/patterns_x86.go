package code

// What is recognised by its bytes, without decoding.

import (
	"bytes"
	"iter"

	"sonde/usym/elffile"
)

func (x86Set) apparentJumps(text []byte, address uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		for i := 0; i+1 < len(text); i++ {
			at := address + uint64(i)
			switch op := text[i]; {
			case op == 0xeb || op&0xf0 == 0x70:
				if !yield(at, at+2+uint64(int8(text[i+1]))) {
					return
				}
			case i+5 <= len(text) && (op == 0xe9 || op&0xf0 == 0x80 && i > 0 && text[i-1] == 0x0f):
				if !yield(at, relativeTo(at+5, text[i+1:])) {
					return
				}
			}
		}
	}
}

func (x86Set) apparentCalls(text []byte, address uint64) iter.Seq[instruction] {
	return func(yield func(instruction) bool) {
		for i := 0; i+6 <= len(text); i++ {
			switch at := address + uint64(i); {
			case text[i] == 0xe8:
				if !yield(instruction{at: at, next: at + 5, target: relativeTo(at+5, text[i+1:]), direct: true}) {
					return
				}
			case text[i] == 0xff && text[i+1] == 0x15:
				if !yield(instruction{at: at, next: at + 6, data: relativeTo(at+6, text[i+2:]), hasData: true}) {
					return
				}
			}
		}
	}
}

// stubAt tries both sizes that a stub can have.
func (x86Set) stubAt(f *elffile.File, table, address uint64) (start, slot uint64, ok bool) {
	const endbr64, loadR11, bnd, jump = "\xf3\x0f\x1e\xfa", "\x41\xbb", "\xf2", "\xff\x25"
	for _, size := range []uint64{8, 16} {
		start = table + (address-table)&^(size-1)
		text, _ := f.ReadAddress(start, 16)
		rest := bytes.TrimPrefix(text, []byte(endbr64))
		if len(rest) > 6 && bytes.HasPrefix(rest, []byte(loadR11)) { // as mold writes them
			rest = rest[6:]
		}
		if rest, ok = bytes.CutPrefix(bytes.TrimPrefix(rest, []byte(bnd)), []byte(jump)); ok && len(rest) >= 4 {
			return start, relativeTo(start+uint64(len(text)-len(rest))+4, rest), true
		}
	}
	return 0, 0, false
}

func (x86Set) seeThrough(*elffile.File, *instruction) {}
