package tests

import (
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

// machine is shared by the cases that are running, unless one has it alone.
var machine sync.RWMutex

func shareMachine(env *testscript.Env, s *state) {
	machine.RLock()
	s.release = machine.RUnlock
	env.Defer(func() { s.release() })
}

// alone waits for the other cases to end, and lets no more start until this one has.
func alone(ts *testscript.TestScript, _ []string) {
	s := ts.Value(caseKey{}).(*state)
	s.release()
	machine.Lock()
	s.release = machine.Unlock
}
