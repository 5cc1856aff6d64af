package walker

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"unsafe"

	"sonde/bpf/ring"
)

// The records' layouts, which c/shared.h describes.
type (
	// Kind tells the records apart.
	Kind = walkerRecordKind
	// StackHeader describes a stack.
	StackHeader = walkerStackHeader
	// Frame is a frame as the kernel found it.
	Frame = walkerFrame
	// Start is where a snapshot's walk begins.
	Start = walkerRegistersHeader
	// RuntimeHeader starts a record that a runtime's step has sent.
	RuntimeHeader = walkerRuntimeHeader
	// PendingReturn is a return address that a uretprobe has replaced.
	PendingReturn = walkerPendingReturn
)

// The kinds of stack.
const (
	KindUser   = walkerRecordKindUSER_STACK
	KindKernel = walkerRecordKindKERNEL_STACK
	KindSymbol = walkerRecordKindUSER_SYMBOL
)

// PieceBytes is the most that one record of a runtime's step holds.
const PieceBytes = 4096

// An EntryKind says what a Frame in a runtime's list is. c/shared.h describes each.
type EntryKind = walkerEntryKind

// The kinds of entry.
const (
	Anchored   = walkerEntryKindENTRY_ANCHORED
	Grouped    = walkerEntryKindENTRY_GROUPED
	GroupEnd   = walkerEntryKindENTRY_GROUP_END
	Segment    = walkerEntryKindENTRY_SEGMENT
	InSegment  = walkerEntryKindENTRY_IN_SEGMENT
	SegmentEnd = walkerEntryKindENTRY_SEGMENT_END
	CodeRule   = walkerEntryKindENTRY_CODE_RULE
	CalledCode = walkerEntryKindENTRY_CALLED_CODE
	Possible   = walkerEntryKindENTRY_POSSIBLE
)

// The flags in the Offset of a GroupEnd.
const (
	GroupMayBeIdle = uint32(walkerGroupFlagsGROUP_MAY_BE_IDLE)
	GroupDoubtful  = uint32(walkerGroupFlagsGROUP_DOUBTFUL)
)

// Entry returns the kind of an entry in a runtime's list.
func (f Frame) Entry() EntryKind { return EntryKind(f.Exact) }

// IsListedFrame reports whether such an entry stands for a frame.
func (f Frame) IsListedFrame() bool {
	return f.Entry() == Anchored || f.Entry() == Grouped || f.Entry() == InSegment
}

// EndsPart reports whether such an entry says that its runtime is to be asked again, further up the stack.
func (f Frame) EndsPart() bool { return f.Entry() == SegmentEnd && f.Offset != 0 }

// A Receiver takes the walker's records. Its arguments hold only during the call.
type Receiver interface {
	// Memory is a piece of a snapshot's stack, within one page.
	Memory(identity, address uint64, bytes []byte)
	// Framed lists return addresses of a snapshot at which generated code keeps a frame pointer.
	Framed(identity uint64, addresses []uint64)
	// Registers follows a snapshot's memory.
	Registers(start *Start, returns []PendingReturn)
	// Listed has the frames that interpreters have listed for a snapshot.
	Listed(identity uint64, frames []Frame)
	// Runtime is a record of a runtime's step. It comes before the first stack that needs it.
	Runtime(header *RuntimeHeader, bytes []byte)
	// Stack is a finished stack, or with a provisional identity the end of a snapshot.
	Stack(header *StackHeader, frames []Frame)
}

// A Reader reads the buffer of stacks and snapshots.
type Reader struct {
	ring *ring.Reader
	fd   int
}

// NewReader creates the buffer if no program has yet.
func (w *Walker) NewReader() (*Reader, error) {
	buffer, err := w.loader.Map(walkerMapSondeStacks)
	if err != nil {
		return nil, err
	}
	reader, err := ring.Open(buffer)
	return &Reader{ring: reader, fd: buffer.FD()}, err
}

// FD returns a descriptor that becomes readable when records need prompt attention.
func (r *Reader) FD() int { return r.fd }

// Drain hands over every record that was begun before the call, and does not wait for more.
func (r *Reader) Drain(to Receiver) (err error) {
	r.ring.Drain(func(record []byte) { err = cmp.Or(err, decode(record, to)) })
	return err
}

// Close unmaps the buffer.
func (r *Reader) Close() error { return r.ring.Close() }

func decode(record []byte, to Receiver) error {
	switch kind := Kind(binary.NativeEndian.Uint32(record)); kind {
	case walkerRecordKindSNAPSHOT_MEMORY:
		header, bytes := view[walkerMemoryHeader, byte](record)
		to.Memory(header.Identity, header.Address, bytes)
	case walkerRecordKindSNAPSHOT_FRAMED:
		header, addresses := view[walkerMemoryHeader, uint64](record)
		to.Framed(header.Identity, addresses)
	case walkerRecordKindSNAPSHOT_REGISTERS:
		to.Registers(view[Start, PendingReturn](record))
	case walkerRecordKindSNAPSHOT_LISTED:
		header, frames := view[walkerMemoryHeader, Frame](record)
		to.Listed(header.Identity, frames)
	case walkerRecordKindRUNTIME_RECORD:
		to.Runtime(view[RuntimeHeader, byte](record))
	case KindUser, KindKernel, KindSymbol:
		to.Stack(view[StackHeader, Frame](record))
	default:
		return fmt.Errorf("stack record of unknown kind %d", kind)
	}
	return nil
}

// view reads a record in place, as a header and the items after it.
func view[Header, Item any](record []byte) (*Header, []Item) {
	header := (*Header)(unsafe.Pointer(&record[0]))
	rest := record[unsafe.Sizeof(*header):]
	if len(rest) == 0 {
		return header, nil
	}
	var item Item
	return header, unsafe.Slice((*Item)(unsafe.Pointer(&rest[0])), uintptr(len(rest))/unsafe.Sizeof(item))
}
