package walker

// The members that each processor's kernel names in its own way.
const (
	threadPointerMember  = "thread.uw.tp_value"
	addressSpaceIDMember = "context.id"
)
