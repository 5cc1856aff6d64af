package perfmap

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sonde/usym/elffile"
	"sonde/usym/guarded"
	"sonde/usym/procfs"
)

const anyUser = -1

// An owner is what it takes to find a process's map, also once the process has gone.
type owner struct {
	// view is nil for sonde's own.
	view *elffile.View
	// pid is the process's id in its own namespace.
	pid     int
	user    int
	started time.Time
	program string
}

// findOwner reports false for a process that has gone.
func findOwner(pid int) (o owner, ok bool) {
	pids, _ := procfs.Status(pid, "NSpid") // A kernel without pid namespaces has no such line.
	users, _ := procfs.Status(pid, "Uid")
	program := procfs.Program(pid)
	started, alive := procfs.Started(pid)
	view, err := elffile.OpenView(pid)
	if err != nil || !alive || users == nil {
		view.Close()
		return o, false
	}
	if pids != nil {
		pid = pids[len(pids)-1]
	}
	return owner{view: view, pid: pid, user: users[len(users)-1], program: program, started: started}, true
}

func (o owner) path() string { return fmt.Sprintf("/tmp/perf-%d.map", o.pid) }

// open returns nil unless the process can have written the map: anyone may write
// to /tmp, and an earlier process with the same id may have left one there. Root may have written it
// before the process changed its user, but must not be made to show a file that is secret.
func (o owner) open() *guarded.File {
	file, err := o.view.OpenNoFollow(o.path())
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err == nil && info.ModTime().After(o.started.Add(-procfs.Tick)) {
		if user := int(info.Sys().(*syscall.Stat_t).Uid); user == 0 && info.Mode()&unix.S_IROTH != 0 || user == o.user || o.user == anyUser {
			return file
		}
	}
	file.Close()
	return nil
}
