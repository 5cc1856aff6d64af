package walker

// threadPointerMember is where this processor's kernel keeps a task's thread pointer.
//
// A program sets the register without the kernel, which saves it only when the thread leaves the CPU. So this is
// stale in a first thread until then. Other threads get theirs from clone, and only theirs bound a stack.
const threadPointerMember = "thread.uw.tp_value"
