package dotnet

import (
	"sync"
	"time"

	"sonde/usym/elffile"
)

const (
	// holdTime is short, since a view keeps a container's file systems mounted.
	holdTime     = 5 * time.Second
	maxHeldViews = 64
)

// views holds those of processes that have just started, and may end before their first stacks are named.
type views struct {
	mu   sync.Mutex
	held map[int]*elffile.View
}

func (v *views) hold(pid int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.held[pid] != nil || len(v.held) >= maxHeldViews {
		return
	}
	view, err := elffile.OpenView(pid)
	if err != nil {
		return
	}
	if v.held == nil {
		v.held = map[int]*elffile.View{}
	}
	v.held[pid] = view
	time.AfterFunc(holdTime, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.held, pid)
		view.Close()
	})
}

// with passes on a process's view, or sonde's own if that cannot be had.
func (v *views) with(pid int, use func(*elffile.View)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	view, err := elffile.OpenView(pid)
	if err != nil {
		use(v.held[pid])
		return
	}
	defer view.Close()
	use(view)
}
