package space

// RecordKind says what a side-band record reports.
type RecordKind uint8

// The kinds of record.
const (
	// Mapped is a new executable mapping, or one that became executable.
	Mapped RecordKind = iota
	// Executed is an exec, which empties the address space.
	Executed
	// Forked is a new process. New threads are not reported.
	Forked
	// Exited is the end of a process's main thread. Other threads may live on.
	Exited
	// Lost says that records may be missing from Time until now.
	Lost
)

// Record is one change to an address space.
type Record struct {
	Kind RecordKind
	// Time is by CLOCK_MONOTONIC.
	Time        uint64
	Pid, Thread int
	// Parent is set for Forked.
	Parent int

	// The rest is set for Mapped.
	Start, End, Offset        uint64
	Device, Inode, Generation uint64
	Shared                    bool
	Path                      string
}

// Source supplies records.
type Source interface {
	// Drain passes on every record up to the present, in time order.
	Drain(apply func(*Record))
}
