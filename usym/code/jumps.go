package code

// Who jumps to a place, or calls it. Decoding is slow, so the bytes are first searched for what
// looks like such an instruction, and only the functions that have one are decoded.

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

// apparentJumps yields the address and the target of all that may be a direct jump.
func apparentJumps(text []byte, address uint64) iter.Seq2[uint64, uint64] {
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

func relativeTo(next uint64, distance []byte) uint64 {
	return next + uint64(int32(binary.LittleEndian.Uint32(distance)))
}

// Loops returns the jumps by which a function goes back to its entry, which is then no call.
func (d *Decoder) Loops(function elffile.Symbol, entry uint64) []Jump {
	text, _ := d.file.ReadAddress(function.Address, min(function.Size, maxFunction))
	possible := len(text) == 0
	for _, target := range apparentJumps(text, function.Address) {
		// A part that the compiler has moved far away may jump back.
		const near = 128
		possible = possible || target == entry || target-function.Address+near > function.Size+2*near && d.file.IsCode(target)
	}
	if !possible {
		return nil
	}
	body, _ := d.Body(function) // Whatever else is in doubt, a jump to the entry is one.
	// What a borrowed function does is no loop of this one.
	return slices.DeleteFunc(slices.Clone(body.jumps[entry]), func(jump Jump) bool { return body.Borrows && !body.parts[0].holds(jump.Address) })
}

// IsBorrowed reports whether another function jumps into the middle of this one, and so ends at
// its exits. Only assembly does that, among the functions of one source file, which lie together.
func (d *Decoder) IsBorrowed(body *Body) bool {
	const reach = 4096
	if len(body.parts) == 0 {
		return false
	}
	own := body.parts[0]
	from := own.start - min(reach, own.start)
	for !d.file.IsCode(from) && from < own.start {
		from += (own.start - from + 1) / 2
	}
	text, _ := d.file.ReadAddress(from, own.end+reach-from)
	for at, target := range apparentJumps(text, from) {
		if target <= own.start || target >= own.end || body.holds(at) {
			continue
		}
		if function, ok := FunctionAt(d.rules, at); ok {
			other, _ := d.Body(function) // What it has of its jumps will do.
			if slices.ContainsFunc(other.jumps[target], func(jump Jump) bool { return !body.holds(jump.Address) }) {
				return true
			}
		}
	}
	return false
}

// A CallSite is a call instruction, and the place that it returns to.
type CallSite struct {
	// Return is past any padding that the kernel cannot probe.
	Call, Return uint64
	// Jumps lead to Return in another way.
	Jumps []Jump
}

const maxPadding = 96

// CallSite finds the call that leaves a return address.
func (d *Decoder) CallSite(returnAddress uint64) (CallSite, error) {
	var body *Body
	if caller, ok := FunctionAt(d.rules, returnAddress-1); ok {
		body, _ = d.Body(caller) // How the caller ends is of no account.
	} else {
		body = d.stretchAround(returnAddress)
	}
	call, ok := body.calls[returnAddress]
	if !ok || !body.holds(returnAddress) {
		return CallSite{}, fmt.Errorf("no call is known to return to %#x", returnAddress)
	}
	site := CallSite{Call: call, Return: returnAddress}
	text, _ := d.file.ReadAddress(call, maxPadding)
	if !bearsUprobe(text) {
		return site, fmt.Errorf("the kernel cannot probe the call at %#x", call)
	}
	for at, inst := range x86.All(text, call) {
		if at == call {
			continue
		}
		if site.Return, site.Jumps = at, append(site.Jumps, body.jumps[at]...); body.holds(at) && bearsUprobe(text[at-call:]) {
			return site, nil
		} else if inst.Op != x86asm.NOP {
			break
		}
	}
	return site, fmt.Errorf("the kernel cannot probe the instruction at %#x", site.Return)
}

// stretchAround is for code without rules. It decodes from the last function that has a symbol, through any that have none.
func (d *Decoder) stretchAround(address uint64) *Body {
	const maxBefore, after = 1 << 20, 4096
	body := &Body{jumps: map[uint64][]Jump{}, calls: map[uint64]uint64{}}
	section := d.file.CodeSection(address - 1)
	if section == nil {
		return body
	}
	if d.symbols == nil {
		d.symbols, _ = d.file.Symbols("") // Without any, the section's start will do.
	}
	start := section.Addr
	for _, symbol := range d.symbols {
		if symbol.IsFunction() && symbol.Address < address {
			start = max(start, symbol.Address)
		}
	}
	if address-start <= maxBefore {
		body.parts = []part{{start, address + after}}
	}
	for at, inst := range d.instructions(body) {
		if target, direct := x86.Target(inst, at); inst.Op == x86asm.CALL {
			body.calls[at+uint64(inst.Len)] = at
		} else if direct {
			body.jumps[target] = append(body.jumps[target], Jump{at, condition(inst)})
		}
	}
	return body
}

// A callee is a function of this file by its address, or of any file by its name.
type callee struct {
	address uint64
	name    string
}

// maxCalls bounds the calls of one function that CallsOf knows.
const maxCalls = 32

// CallsOf returns the return addresses of what look like direct calls of a function: one of this
// file at the address, if that is not 0, or one that the loader finds by the name.
func (d *Decoder) CallsOf(address uint64, name string) []uint64 {
	if d.callers == nil {
		d.findCalls()
	}
	return slices.Concat(d.callers[callee{address: address}], d.callers[callee{name: name}])
}

func (d *Decoder) findCalls() {
	const chunk, longest = 1 << 20, 6
	d.callers = map[callee][]uint64{}
	note := func(to callee, returnAddress uint64) {
		if to != (callee{}) && len(d.callers[to]) < maxCalls {
			d.callers[to] = append(d.callers[to], returnAddress)
		}
	}
	for _, segment := range d.file.Segments {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_X == 0 {
			continue
		}
		for start := segment.Vaddr; start-segment.Vaddr < min(segment.Filesz, d.file.Size()); start += chunk {
			text, _ := d.file.ReadAddress(start, chunk+longest)
			for i := 0; i < chunk && i+longest <= len(text); i++ {
				if at := start + uint64(i); text[i] == 0xe8 {
					target := relativeTo(at+5, text[i+1:])
					if stub, ok := d.stubs.Find(target); ok {
						note(callee{name: stub.Target.Name}, at+5)
					} else if target-segment.Vaddr < segment.Filesz {
						note(callee{address: target}, at+5)
					}
				} else if text[i] == 0xff && text[i+1] == 0x15 {
					target, _ := d.stubs.slots().target(relativeTo(at+6, text[i+2:]))
					if target.Name != "" {
						target.Address = 0
					}
					note(callee{target.Address, target.Name}, at+6)
				}
			}
		}
	}
}
