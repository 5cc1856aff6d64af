package arch

// Host is the processor that sonde runs on, and so that of the processes that it traces.
var Host = X86
