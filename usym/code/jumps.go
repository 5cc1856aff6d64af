package code

// Who jumps to a place, or calls it. Decoding is slow, so the bytes are first searched for what
// looks like such an instruction, and only the functions that have one are decoded.

import (
	"debug/elf"
	"fmt"
	"slices"

	"sonde/usym/elffile"
)

// Loops returns the jumps by which a function goes back to its entry, which is then no call.
func (d *Decoder) Loops(function elffile.Symbol, entry uint64) []Jump {
	text, _ := d.file.ReadAddress(function.Address, min(function.Size, maxFunction))
	possible := len(text) == 0
	for _, target := range d.apparentJumps(text, function.Address) {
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
	return len(body.parts) > 0 && d.isJumpedInto(body, body.parts[0].start+1, body.parts[0].end)
}

// isJumpedInto is IsBorrowed for some of the function's addresses.
func (d *Decoder) isJumpedInto(body *Body, start, end uint64) bool {
	const reach = 4096
	own := body.parts[0]
	from := own.start - min(reach, own.start)
	for !d.file.IsCode(from) && from < own.start {
		from += (own.start - from + 1) / 2
	}
	text, _ := d.file.ReadAddress(from, own.end+reach-from)
	for at, target := range d.apparentJumps(text, from) {
		if target < start || target >= end || body.holds(at) {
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
		body = d.decodeAround(returnAddress)
	}
	call, ok := body.calls[returnAddress]
	if !ok || !body.holds(returnAddress) {
		return CallSite{}, fmt.Errorf("no call is known to return to %#x", returnAddress)
	}
	site := CallSite{Call: call, Return: returnAddress}
	text, _ := d.file.ReadAddress(call, maxPadding)
	if !d.bearsUprobe(text) {
		return site, fmt.Errorf("the kernel cannot probe the call at %#x", call)
	}
	for in := range d.decode(text, call) {
		at := in.at
		if at == call {
			continue
		}
		if site.Return, site.Jumps = at, append(site.Jumps, body.jumps[at]...); body.holds(at) && d.bearsUprobe(text[at-call:]) {
			return site, nil
		} else if in.op != opNop {
			break
		}
	}
	return site, fmt.Errorf("the kernel cannot probe the instruction at %#x", site.Return)
}

// decodeAround is for code without rules. It decodes from the last function that has a symbol, through any that have none.
func (d *Decoder) decodeAround(address uint64) *Body {
	const maxBefore, after = 1 << 20, 4096
	body := newBody(0)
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
	for in := range d.instructions(body) {
		body.record(in)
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
	const chunk = 1 << 20
	d.callers = map[callee][]uint64{}
	note := func(to callee, returnAddress uint64) {
		if to != (callee{}) && len(d.callers[to]) < maxCalls {
			d.callers[to] = append(d.callers[to], returnAddress)
		}
	}
	stubNames := map[uint64]string{}
	for _, segment := range d.file.Segments {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_X == 0 {
			continue
		}
		for start := segment.Vaddr; start-segment.Vaddr < min(segment.Filesz, d.file.Size()); start += chunk {
			text, _ := d.file.ReadAddress(start, chunk+maxInstruction)
			for call := range d.apparentCalls(text, start) {
				if call.at-start >= chunk {
					break
				}
				if !call.direct {
					target := d.stubs.through(&call)
					if target.Name != "" {
						target.Address = 0
					}
					note(callee{target.Address, target.Name}, call.next)
				} else if name, known := stubNames[call.target]; known {
					note(callee{name: name}, call.next)
				} else if stub, ok := d.stubs.Find(call.target); ok {
					stubNames[call.target] = stub.Target.Name
					note(callee{name: stub.Target.Name}, call.next)
				} else if call.target-segment.Vaddr < segment.Filesz {
					note(callee{address: call.target}, call.next)
				}
			}
		}
	}
}
