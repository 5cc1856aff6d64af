package runtimes

import (
	"sonde/bpf/walker"
	"sonde/usym/procfs"
)

// A Task is a goroutine or the like: a stack that its runtime keeps while no thread runs it.
type Task struct {
	// ID is what goid gives.
	ID uint64
	// State is in the runtime's own words.
	State string
	// Frames are those of an interpreter, the innermost first.
	Frames []walker.Frame
	// Stack is a copy of a native one, from SP upwards. A task with neither has not held still.
	Stack        []byte
	PC, SP, Link uint64
	// Exact is false if PC is a return address.
	Exact bool
}

// A TaskLister visits the tasks of a process that keeps running. bias is the address of the file's code
// less its offset. It returns an error if the process should have some, and they cannot be found.
type TaskLister func(memory *procfs.Memory, bias uint64, visit func(*Task)) error

// MaxTaskReadings is how often a lister reads a task that keeps changing.
const MaxTaskReadings = 16
