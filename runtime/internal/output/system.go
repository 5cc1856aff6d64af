package output

import (
	"errors"
	"os/exec"
	"sync/atomic"
	"time"

	"sonde/runtime/internal/child"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/shell"
)

// System queues a command. The queue is Full until that has ended.
func (q *Queue) System(command *shell.Command) {
	if q.commands.skips() {
		return
	}
	q.commandRuns = true
	q.do(0, func(w *writer) error {
		if q.commands.skips() { // The deadline may pass while it waits.
			return nil
		}
		return w.run(command.Prepare())
	})
}

func (w *writer) run(command *exec.Cmd) error {
	flushErr := w.flush() // The command may take long, or write to the same place.
	text, err := child.Output(command, w.Messages)
	if err == nil || len(text) > 0 {
		w.writeText(report.System, text)
	}
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.Exited() {
		w.Messagef("ERROR: command exited with code %d", exit.ExitCode())
	} else if err != nil {
		w.Messagef("ERROR: command failed: %v", err)
	}
	return flushErr
}

// commandGrace is how long the commands that are waiting still get, once a run is told to end.
const commandGrace = time.Second

// A commandDeadline lets a run end although its probes asked for commands far faster than those can run.
type commandDeadline struct {
	passed  atomic.Bool
	skipped atomic.Int64
	// lifted changes only while the writer is idle.
	lifted bool
}

// skips reports whether the next command is to be left out, and counts it.
func (d *commandDeadline) skips() bool {
	if d.lifted || !d.passed.Load() {
		return false
	}
	d.skipped.Add(1)
	return true
}

// SetCommandDeadline limits the time of the commands that are waiting. It may be called from any goroutine.
func (q *Queue) SetCommandDeadline() {
	time.AfterFunc(commandGrace, func() { q.commands.passed.Store(true) })
}

// LiftCommandDeadline waits for the queue, lifts that limit for good, and returns how many commands it left out.
func (q *Queue) LiftCommandDeadline() (skipped int) {
	q.Wait()
	q.commands.lifted = true
	return int(q.commands.skipped.Load())
}
