package walker

// The library functions that generated code calls. Each keeps to the BPF calling
// convention and returns its result in R0.
const (
	// UserStack takes the program's context and an encoded Request, and returns an identity.
	UserStack = "sonde_ustack"
	// KernelStack takes the same as UserStack, and returns an identity.
	KernelStack = "sonde_kstack"
	// UserSymbol takes a user address and an encoded Request, and returns an identity.
	UserSymbol = "sonde_usym"
	// ProcessID returns the current process's id in sonde's pid namespace, or 0 if it has none there.
	ProcessID = "sonde_pid"
	// ThreadID is ProcessID for the current thread.
	ThreadID = "sonde_tid"
)

// An identity stands for a stack or a user symbol. Zero is the empty stack. From the top,
// it has one bit that marks it as provisional, the number of frames, and a hash of them.
const (
	Provisional = 1 << 63
	DepthShift  = 52
	DepthMask   = 1<<11 - 1
)

// Exactly, added to an encoded Request, has UserStack give one of these two in place of a provisional
// identity. The snapshot is still sent, so that user space can supply what was missing.
const (
	Exactly = 1 << 13

	UndecidedByTable = Provisional | uint64(AskTable)
	UndecidedByRule  = Provisional | uint64(AskRule)
)

// Slot returns the slot of scratch memory from which a provisional identity's snapshot was taken.
func Slot(identity uint64) uint16 { return uint16(identity) }

// MaxDepth is the most frames that a stack can have.
const MaxDepth = 1024

// A Context says where a program's context keeps the user registers. It matters only on a
// kernel without type information, where the task's own copy cannot be found.
type Context uint8

// The kinds of context.
const (
	NoRegisters   Context = iota
	UserRegisters         // uprobe, uretprobe and usdt
	Sample                // perf_event programs
)

// A Request holds what is constant about one use of ustack, kstack or usym.
type Request struct {
	// Probe is the id of the probe. It travels beside the frames, and is no part of the identity.
	Probe uint32
	// Limit is the N of ustack(N), at most MaxDepth. With zero, the max_stack_depth setting
	// applies, and a deeper user stack is marked as truncated.
	Limit uint16
	// Addresses makes the identity cover the address space, for the modes that print addresses.
	Addresses bool
	// AtReturn is for a probe on a return instruction. The stack is then as it will be after that.
	AtReturn bool
	Context  Context
}

const requestLimit, requestAddresses = 1<<11 - 1, 1 << 11

// Encode returns the request as the library takes it.
func (r Request) Encode() uint64 {
	word := uint64(r.Probe)<<32 | uint64(r.Context)<<14 | uint64(r.Limit)
	if r.Addresses {
		word |= requestAddresses
	}
	if r.AtReturn {
		word |= 1 << 12
	}
	return word
}

// MaxCorrection is the most that a Correction can add to the stack pointer.
const MaxCorrection = 1023 * 8

// Correction, added to an encoded Request, has UserStack start as if the thread's registers were higher by
// so much: the pc by -63 to 0, and the stack pointer by whole words.
func Correction(pc, sp int64) int64 { return -pc&63<<16 | sp/8<<22 }
