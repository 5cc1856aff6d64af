package walker

// threadPointerMember is where this processor's kernel keeps a task's thread pointer.
const threadPointerMember = "thread.fsbase"
