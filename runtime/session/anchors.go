package session

// The uprobes of -c and -p are tied to one thread of each process, and need another when that has
// gone: see probes.Reanchor. After an exec by another thread, the command of -c is stopped until then.
// A process of -p is not, since its parent would see that, but may have paused before: see probes.ExpectExec.

import (
	"golang.org/x/sys/unix"

	"sonde/runtime/internal/probes"
	"sonde/usym/procfs"
)

// A takeovers counts the execs in one process that were not its main thread's.
type takeovers struct {
	pid     int
	count   func() (uint64, int)
	handled uint64
	// checked is when its anchor was last known to be there, if that is not its main thread.
	checked uint64
}

func (s *Session) watchThreads() error {
	if s.Follow {
		return nil
	}
	for _, pid := range s.pids {
		count, err := s.takeoverWatch.CountTakeovers(pid, s.child != nil)
		if err != nil {
			return err
		}
		s.takeovers = append(s.takeovers, &takeovers{pid: pid, count: count})
	}
	return nil
}

func (s *Session) followThreads() {
	for _, t := range s.takeovers {
		if count, thread := t.count(); count != t.handled {
			t.handled = count
			ready := true
			s.reanchor(t.pid, func(a *probes.Attachment) int {
				ready = ready && a.WasReady(t.pid, thread)
				return t.pid
			})
			if s.child != nil {
				_ = unix.Kill(t.pid, unix.SIGCONT) // It fails only if the command has ended.
			} else if !ready {
				s.warnf("Missed any uprobes and USDTs of process %d for a moment, after another thread than its main one called exec", t.pid)
			}
			continue
		}
		mainEnded := s.arrivals.Process(t.pid, false).MainEnded
		if mainEnded == 0 {
			continue
		}
		since, now := max(mainEnded, t.checked), procfs.Now()
		moved, unbroken := s.reanchor(t.pid, func(a *probes.Attachment) int {
			if anchor := a.Anchor(t.pid); procfs.IsLive(anchor) || procfs.WasKilled(anchor) { // Then so are the others, by an exit or an exec.
				return 0
			}
			if next := procfs.LiveThread(t.pid); next != t.pid {
				return next
			}
			return 0
		})
		if t.checked = now; moved && (!unbroken || s.arrivals.Process(t.pid, true).Mapped > since) {
			s.warnf("Missed any uprobes and USDTs of process %d for a moment, after the thread that they were tied to had ended", t.pid)
		}
	}
}

// reanchor ties each unit's probes in a process to the thread that choose gives, unless that is 0.
func (s *Session) reanchor(pid int, choose func(*probes.Attachment) int) (moved, unbroken bool) {
	for _, u := range s.units {
		u.attachment.Lock()
		if u.attachment.Anchor(pid) != 0 {
			if next := choose(&u.attachment); next != 0 {
				var err error
				if unbroken, err = s.probes.Reanchor(&u.attachment, pid, next); err != nil {
					s.warnf("The uprobes and USDTs of process %d are lost: %v", pid, err)
				}
				moved = true
			}
		}
		u.attachment.Unlock()
	}
	return moved, unbroken
}
