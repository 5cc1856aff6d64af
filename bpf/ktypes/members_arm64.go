package ktypes

// ThreadPointer is the member of task_struct from which a thread's own variables are found.
const ThreadPointer = "thread.uw.tp_value"

// hubMachine is this processor's folder in a BTFHub tree.
const hubMachine = "arm64"
