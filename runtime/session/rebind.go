package session

// The uprobes of -c and -p are bound to one thread of each process, and need another when that has
// gone: see probes.Rebind. After an exec by another thread, the command of -c is stopped until then.
// A process of -p is not, since its parent would see that, but may have waited before: see probes.ExpectExec.

import (
	"errors"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/newfiles"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/tracee"
	"sonde/usym/procfs"
)

// A rebinder moves those probes from thread to thread.
type rebinder struct {
	log     *diagnostics.Log
	tracees *tracee.Set
	probes  *probes.Set
	units   *unitList
	watcher *newfiles.Watcher

	processes []*boundProcess
}

type boundProcess struct {
	pid int
	// execs counts those that were not its main thread's, and handled is how many have been dealt with.
	execs   *scope.ThreadExecs
	handled uint64
	// checked is when its bound thread was last known to be there, if that is not its main thread.
	checked uint64
}

func (r *rebinder) start() error {
	if r.tracees.Follows() {
		return nil
	}
	for _, pid := range r.tracees.PIDs() {
		execs, err := scope.CountThreadExecs(pid, r.tracees.HasCommand())
		if err != nil {
			return err
		}
		r.processes = append(r.processes, &boundProcess{pid: pid, execs: execs})
	}
	return nil
}

func (r *rebinder) close() (err error) {
	for _, p := range r.processes {
		err = errors.Join(err, p.execs.Close())
	}
	return err
}

func (r *rebinder) poll() {
	for _, p := range r.processes {
		if count, thread := p.execs.Read(); count != p.handled {
			p.handled = count
			r.afterExec(p.pid, thread)
		} else if mainEnded := r.watcher.Process(p.pid, false).MainEnded; mainEnded != 0 {
			r.withoutMainThread(p, mainEnded)
		}
	}
}

// afterExec binds the probes to the main thread, whose place another has taken.
func (r *rebinder) afterExec(pid, formerID int) {
	ready := true
	r.rebind(pid, func(a *probes.Attachment) int {
		ready = ready && a.WasReady(pid, formerID)
		return pid
	})
	if r.tracees.HasCommand() {
		_ = unix.Kill(pid, unix.SIGCONT) // It fails only if the command has ended.
	} else if !ready {
		r.log.Warnf("Missed any uprobes and USDTs of process %d for a moment, after another thread than its main one called exec", pid)
	}
}

// withoutMainThread binds the probes to a live thread, if theirs has ended.
func (r *rebinder) withoutMainThread(p *boundProcess, mainEnded uint64) {
	since, now := max(mainEnded, p.checked), procfs.Now()
	moved, unbroken := r.rebind(p.pid, func(a *probes.Attachment) int {
		if bound := a.BoundThread(p.pid); procfs.IsLive(bound) || procfs.WasKilled(bound) { // Then so are the others, by an exit or an exec.
			return 0
		}
		if next := procfs.LiveThread(p.pid); next != p.pid {
			return next
		}
		return 0
	})
	if p.checked = now; moved && (!unbroken || r.watcher.Process(p.pid, true).Mapped > since) {
		r.log.Warnf("Missed any uprobes and USDTs of process %d for a moment, after the thread that they were tied to had ended", p.pid)
	}
}

// rebind binds each unit's probes in a process to the thread that choose gives, unless that is 0.
func (r *rebinder) rebind(pid int, choose func(*probes.Attachment) int) (moved, unbroken bool) {
	for _, u := range r.units.live {
		u.attachment.Lock()
		if u.attachment.BoundThread(pid) != 0 {
			if next := choose(&u.attachment); next != 0 {
				var err error
				if unbroken, err = r.probes.Rebind(&u.attachment, pid, next); err != nil {
					r.log.Warnf("The uprobes and USDTs of process %d are lost: %v", pid, err)
				}
				moved = true
			}
		}
		u.attachment.Unlock()
	}
	return moved, unbroken
}
