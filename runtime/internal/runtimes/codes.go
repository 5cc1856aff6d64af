package runtimes

import (
	"maps"

	"sonde/bpf/walker"
)

// Codes has what a runtime's step has sent to name its frames, by each code's identity. See bpf/walker/c/names.h.
type Codes map[uint64]*Code

// A Code is a function, or whatever else a step gives an identity.
type Code struct {
	// Parts come from the traced process, and may hold anything. One that could not be read is short or empty.
	Parts [8][]byte
	// Decoded is for the Reader, to keep what it has made of them. It is nil again whenever they have grown.
	Decoded any

	stale bool
}

// codeBytes is about what a Code takes besides its parts.
const codeBytes = 512

// Receive adds a piece to its code, and returns how many bytes that has grown by. Pieces may come again, and from several CPUs at once.
func (c Codes) Receive(header *walker.RuntimeHeader, piece []byte) (added int) {
	code := c[header.Code]
	if code == nil {
		code, added = new(Code), codeBytes
		c[header.Code] = code
	}
	code.stale = false
	if part := &code.Parts[header.Part]; len(*part) == int(header.Piece)*walker.PieceBytes && len(piece) > 0 {
		*part, code.Decoded = append(*part, piece...), nil
		added += len(piece)
	}
	return added
}

// MarkStale says that the step will now send again all that is still of use.
func (c Codes) MarkStale() {
	for _, code := range c {
		code.stale = true
	}
}

// DropStale forgets what it has not, and returns how many bytes are left.
func (c Codes) DropStale() (kept int) {
	maps.DeleteFunc(c, func(_ uint64, code *Code) bool { return code.stale })
	for _, code := range c {
		kept += codeBytes
		for _, part := range code.Parts {
			kept += len(part)
		}
	}
	return kept
}
