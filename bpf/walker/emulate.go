package walker

// The kernel cannot read the memory of a thread that is not the current one. So for such a thread,
// a runtime's step is emulated, and there need not be a second one in Go.

import (
	"encoding/binary"
	"unsafe"

	"sonde/bpf/emulator"
)

// A StoppedThread is one that is not running, at some frame of its stack.
type StoppedThread struct {
	// Read reports whether it could fill the buffer from the thread's memory.
	Read func(address uint64, buffer []byte) bool
	// Pointer is its thread pointer, and Space the id of its address space.
	Pointer, Space uint64
	PC, SP, FP     uint64
	// Exact is false if PC is a return address.
	Exact bool
	// Bias is the address of the runtime's code less its offset in the file.
	Bias uint64
}

// An Emulator runs steps, and remembers what they have sent. It is for one goroutine.
type Emulator struct {
	walker   *Walker
	receive  func(header *RuntimeHeader, bytes []byte)
	machines map[Runtime]*emulator.Machine
}

// NewEmulator returns one that passes the steps' records to receive.
func (w *Walker) NewEmulator(receive func(header *RuntimeHeader, bytes []byte)) *Emulator {
	return &Emulator{w, receive, map[Runtime]*emulator.Machine{}}
}

func (e *Emulator) machine(runtime Runtime) (*emulator.Machine, error) {
	if m := e.machines[runtime]; m != nil {
		return m, nil
	}
	object, err := e.walker.steps.all[runtime].read()
	if err != nil {
		return nil, err
	}
	m := emulator.New(object, stepProgram)
	m.Output = func(record []byte) { e.receive(view[RuntimeHeader, byte](record)) }
	e.machines[runtime] = m
	_, err = binary.Encode(m.Value(settingsSection, emulator.Index(0)), binary.NativeEndian, &e.walker.settings)
	return m, err
}

// ListFrames returns the entries that a file's step lists for a thread, and whether it came to their end or past the limit.
func (e *Emulator) ListFrames(file RuntimeFile, thread StoppedThread, limit int) (entries []Frame, whole bool, err error) {
	m, err := e.machine(file.Runtime)
	if err != nil {
		return nil, false, err
	}
	const key = 1
	value := (*walkerRuntimeFile)(unsafe.Pointer(&m.Value(walkerMapSondeRuntimeFiles, binary.NativeEndian.AppendUint64(nil, key))[0]))
	if *value, err = file.encode(); err != nil {
		return nil, false, err
	}
	w := (*walkerWalk)(unsafe.Pointer(&m.Value(walkerMapSondeWalks, emulator.Index(0))[0]))
	*w = walkerWalk{Pc: thread.PC, Sp: thread.SP, Fp: thread.FP, Space: thread.Space, Limit: uint32(limit), Reach: max(uint32(limit), e.walker.settings.MaxDepth)}
	if thread.Exact {
		w.Exact = 1
	}
	w.Runtimes.Broken = 1 << file.Runtime
	w.Step.Runtime, w.Step.Request = uint32(file.Runtime), walkerStepRequestLIST_FRAMES
	w.Step.File, w.Step.Bias, w.Step.ThreadPointer = key, thread.Bias, thread.Pointer
	m.ReadUser = thread.Read
	_, err = m.Call(stepFunction, 0)
	return append(entries, w.Listed[:w.Runtimes.Listed]...), w.Runtimes.Broken == 0, err
}
