package features

// harmlessUretprobes has nothing to try: here a probed function returns to a breakpoint, and makes no system call.
func harmlessUretprobes() error { return nil }
