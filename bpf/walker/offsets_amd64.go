package walker

// The members that each processor's kernel names in its own way.
const (
	threadPointerMember  = "thread.fsbase"
	addressSpaceIDMember = "context.ctx_id"
)
