package ktypes

// ThreadPointer is the member of task_struct from which a thread's own variables are found.
const ThreadPointer = "thread.fsbase"

// hubMachine is this processor's folder in a BTFHub tree.
const hubMachine = "x86_64"
