package v8

// Maglev's table of positions is missing in some releases, and elsewhere has the first line of a loop for all of
// its body. What it keeps for the deoptimiser is always right: each exit from the code has a translation, which lists
// the frames to rebuild with their places in the bytecode. Each call names an exit in its safepoint, and each check
// jumps to one. Those are the anchors, and code without a table is known only between two that agree.

import (
	"cmp"
	"encoding/binary"
	"slices"

	"sonde/usym/arch"
)

// An anchor is the place after a call or a check, and the number of its exit.
type anchor struct {
	place int64
	exit  int
}

// A maglevCode has what only Maglev's code is sent with.
type maglevCode struct {
	translations translations
	// calls has the exit of each return address.
	calls map[int64]int
	// anchors are in order, and only for code that has no table of positions.
	anchors []anchor
	// hiding has the functions into which one was inlined that no anchor is in.
	hiding map[uint64]bool
}

func (c *code) decodeMaglev(header stepRecord, parts *[8][]byte) {
	m := &maglevCode{translations: translations{parts[stepPartPART_TRANSLATIONS], releaseOf(header.Major).operands}, calls: map[int64]int{}}
	c.maglev = m
	calls := safepoints(parts[stepPartPART_SAFEPOINTS], header.Major, c.firstExit())
	for _, call := range calls {
		// Once the code is given up, the call returns to its exit.
		m.calls[call.place], m.calls[c.firstExit()+int64(call.exit)*exitBytes] = call.exit, call.exit
	}
	if len(c.rows) > 0 {
		return
	}
	m.anchors = append(calls, jumpsToExits(parts[stepPartPART_INSTRUCTIONS], c.firstExit())...)
	m.anchors = slices.DeleteFunc(m.anchors, func(a anchor) bool { return len(c.framesOfExit(a.exit)) == 0 })
	slices.SortFunc(m.anchors, func(a, b anchor) int { return cmp.Compare(a.place, b.place) })
	m.hiding = c.findHiding()
}

// jumpsToExits finds the checks in the instructions that precede the exits.
func jumpsToExits(instructions []byte, firstExit int64) (checks []anchor) {
	processors[arch.Host].jumps(instructions, func(end, target int64) {
		if beyond := target - firstExit; end <= firstExit && beyond >= 0 && beyond%exitBytes == 0 {
			checks = append(checks, anchor{end, int(beyond / exitBytes)})
		}
	})
	return checks
}

// safepoints returns those that have an exit.
func safepoints(table []byte, major uint8, firstExit int64) (calls []anchor) {
	const headerBytes, hasExits = 16, 1
	countAt := releaseOf(major).safepointCount
	if len(table) < headerBytes || table[countAt+4]&hasExits == 0 {
		return nil
	}
	count, sizes := binary.LittleEndian.Uint32(table[countAt:]), int(binary.LittleEndian.Uint16(table[countAt+4:]))
	registerBytes, pcBytes, numberBytes := sizes>>1&7, sizes>>4&7, sizes>>7&7
	entries, entryBytes := table[headerBytes:], 2*pcBytes+numberBytes+1+registerBytes
	for ; count > 0 && len(entries) >= entryBytes; count, entries = count-1, entries[entryBytes:] {
		returns, number, exit := integer(entries[:pcBytes]), integer(entries[pcBytes:][:numberBytes])-1, integer(entries[pcBytes+numberBytes:][:pcBytes])-1
		if number >= 0 && exit == firstExit+number*exitBytes {
			calls = append(calls, anchor{returns, int(number)})
		}
	}
	return calls
}

func integer(littleEndian []byte) (value int64) {
	for i, b := range littleEndian {
		value |= int64(b) << (8 * i)
	}
	return value
}

// framesOfExit returns them from the outermost, or nil. Their offsets are in the bytecode.
func (c *code) framesOfExit(exit int) (frames []site) {
	index, ok := c.exitWord(exit, exitTranslation)
	if !ok {
		return nil
	}
	for i, frame := range c.maglev.translations.frames(int(index)) {
		function, _ := word(c.inlined, frame.literal)
		if i == 0 {
			function = c.function
		}
		frames = append(frames, site{function: function, offset: frame.offset, inBytecode: true})
	}
	return frames
}

func (c *code) findHiding() map[uint64]bool {
	type call struct{ caller, callee uint64 }
	anchored, hiding := map[call]bool{}, map[uint64]bool{}
	for _, a := range c.maglev.anchors {
		for frames := c.framesOfExit(a.exit); len(frames) > 1; frames = frames[1:] {
			anchored[call{frames[0].function, frames[1].function}] = true
		}
	}
	for inlining := 0; ; inlining++ {
		callee, at, ok := c.inlinedCall(inlining)
		if !ok {
			return hiding
		}
		caller := c.function
		if at.inlining() >= 0 {
			caller, _, _ = c.inlinedCall(at.inlining())
		}
		hiding[caller] = hiding[caller] || !anchored[call{caller, callee}]
	}
}

// framesBetweenAnchors returns those that the anchors on both sides of a place share. It reports whether no other can be running.
func (c *code) framesBetweenAnchors(place int64) (frames []site, all bool) {
	anchors := c.maglev.anchors
	next, _ := slices.BinarySearchFunc(anchors, place, func(a anchor, place int64) int { return cmp.Compare(a.place, place) })
	framesOf := func(index int) []site {
		if index < 0 || index >= len(anchors) {
			return []site{{function: c.function, offset: -1}}
		}
		return c.framesOfExit(anchors[index].exit)
	}
	before, after := framesOf(next-1), framesOf(next)
	shared := 1
	for shared < min(len(before), len(after)) && before[shared-1] == after[shared-1] && before[shared].function == after[shared].function {
		shared++
	}
	return after[:shared], shared == len(before) && shared == len(after) && !c.maglev.hiding[after[shared-1].function]
}
