package arch

// Register is a register's number in DWARF.
type Register uint8

const (
	// MaxRegisters is the most that a stack walk follows on any processor: 32 general ones and the pc.
	MaxRegisters = 33
	// NoRegister stands for one that a walk does not follow.
	NoRegister Register = MaxRegisters
)

// Frames says how a processor's calls use its registers and its stack.
type Frames struct {
	// Registers is how many a walk follows. They are numbered from 0.
	Registers Register
	// PC, SP and FP are the program counter, the stack pointer and the frame pointer.
	PC, SP, FP Register
	// WordSize is the size of an address and of a stack slot.
	WordSize int32

	// Link is where a call leaves the return address. It is NoRegister if a call pushes that.
	Link Register
	// Record is what a frame pointer points to.
	Record FrameRecord
	// SignalContext has the place of each register in what the kernel saves for a
	// signal, from the stack pointer with which the handler returns.
	SignalContext []int32
}

// A FrameRecord has the offsets of the caller's frame pointer and of the return address.
type FrameRecord struct{ FP, PC, Size uint64 }

// Pushed returns how far a call lowers the stack pointer.
func (f *Frames) Pushed() int32 {
	if f.Link == NoRegister {
		return f.WordSize
	}
	return 0
}
