package plan

import (
	"sonde/lang/diag"
	"sonde/lang/types"
)

// Ring is the name of the ring buffer that carries every unit's events. The runtime
// declares it. Programs wake its reader only for a control event or for each 64 KiB that
// waits, so the reader must also poll.
const Ring = "sonde_events"

// HeaderSize is the size of what starts each record of the Ring: the event's id as a
// uint32, and four bytes that mean nothing.
const HeaderSize = 8

// An Event is one place in the script that asks user space to do something.
type Event struct {
	ID     uint32
	Action Action
	Span   diag.Span
	// Size is that of the whole record.
	Size int
	// Format is the format of the printf family and of Time, the separator of Join, the
	// message of Fault, or the file of Packet.
	Format string
	Args   []Arg
	// Speculation and Origin are as in checked.Call.
	Speculation, Origin *Arg
	// Helper names the kernel helper whose result is the argument of a Fault.
	Helper string

	// Map is the subject of PrintRow, PrintMap, ClearMap and ZeroMap.
	Map *Map
	// Top and Div are the optional arguments of PrintMap, or zero.
	Top, Div uint64
	// Then is ClearMap or ZeroMap for a PrintMap that stands for that action too, so that
	// nothing comes between them. Otherwise it is PrintMap.
	Then Action
	// Missed is set for the control events: Exit, PrintMap, ClearMap and ZeroMap.
	Missed *Missed
}

// An Arg is a value in a record. Padding, and bytes after a string's NUL, mean nothing.
type Arg struct {
	// Offset is from the start of the record.
	Offset int
	Type   *types.Type
	// Constant is set if the script itself spells out the value.
	Constant bool
}

// An Action says what an Event asks for.
type Action uint8

// The actions. A control event has one 8-byte argument: the status of Exit, or else the
// map's generation when the event was sent (0 if it has none). The event is about the
// rows of that generation and all earlier ones. ClearMap and ZeroMap have already raised it.
const (
	Printf Action = iota
	Errorf
	Warnf
	System
	Cat
	Time
	// Print shows its one argument.
	Print
	// Join has a uint64 count and an array of strings, of which that many are valid. A count
	// beyond the array says that some were left out.
	Join
	// Fault is a run-time warning with a fixed message. Its argument, if it has one, is a
	// helper's result: a negative errno as an int64.
	Fault
	// Unwatch has the address of a watchpoint.
	Unwatch
	// Packet has a uint64 time since boot, a uint64 length and a buffer, for skboutput.
	Packet
	// Span has a name, a tuple of two times since boot, and a record.
	Span
	// Commit and Discard have the uint64 key of a speculation.
	Commit
	Discard
	// PrintRow is PrintMap for a map of one row, whose value is its argument.
	PrintRow
	Exit
	PrintMap
	ClearMap
	ZeroMap
)

// Missed stands in for the record of a control event that the Ring had no room for.
//
// The program stores the event's argument and raises Count, then the first word of Backlog.
// While the two words of Backlog differ, every control event goes this way, so none overtakes
// another. When the runtime sees that they differ, it notes the first, empties the Ring,
// waits for running programs, and performs each event whose Count has moved: once, in the
// order of their ids, and Exit last. Then it stores what it noted in the second word.
type Missed struct {
	Count, Argument Word
}

// Backlog is the name of an array like a Word's, with two words: see Missed. It is among
// the Specs of the first unit.
const Backlog = "sonde_backlog"
