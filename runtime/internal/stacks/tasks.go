package stacks

// At the first thread of a process, a tasks probe has all the process's tasks listed and walked. It then runs for one after the other.

import (
	"cmp"
	"fmt"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/runtime/internal/runtimes/all"
	"sonde/usym/arch"
	"sonde/usym/procfs"
	"sonde/usym/store"
)

// A taskPass is one pass of a tasks probe.
type taskPass struct {
	*assembler
	admits func(pid, tid, globalPID int) bool
	// pending has the tasks that are still to come, for each process that has been listed.
	pending map[int][]walker.Task
	// givenAt is the thread at which the last task was given. If the probe is at another now, that one has ended first.
	givenAt int
	// barren are the files that have no tasks.
	barren map[*store.File]bool
}

// StartTasks is StartThreads for a tasks probe.
func (s *Service) StartTasks(admits func(pid, tid, globalPID int) bool) (resume func() error, err error) {
	pass := &taskPass{assembler: s.assembler, admits: admits, pending: map[int][]walker.Task{}, barren: map[*store.File]bool{}}
	return func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.walker.GiveTask(pass.next)
	}, s.walker.StartThreads()
}

func (t *taskPass) next(thread walker.VisitedThread) *walker.Task {
	tasks, listed := t.pending[thread.PID]
	switch {
	case thread.TID == t.givenAt:
		tasks = tasks[1:]
	case !t.admits(thread.PID, thread.TID, thread.GlobalPID):
		return nil
	case !listed:
		tasks = t.list(thread)
	}
	if t.pending[thread.PID], t.givenAt = tasks, -1; len(tasks) == 0 {
		return nil
	}
	t.givenAt = thread.TID
	return &tasks[0]
}

func (t *taskPass) list(thread walker.VisitedThread) (tasks []walker.Task) {
	t.processes.sync()
	header := walker.StackHeader{Kind: walker.KindUser, Outcome: walker.AskThread, Pid: uint32(thread.PID), Time: procfs.Now()}
	view, memory := t.processes.history.At(thread.PID, header.Time), procfs.OpenMemory(thread.TID)
	header.Space = view.ID()
	visit := func(task *runtimes.Task, runtime walker.Runtime) {
		given := walker.Task{ID: task.ID, State: task.State}
		for _, request := range thread.Requests {
			if header.Limit, header.Addresses = request.Limit, 0; request.Addresses {
				header.Addresses = 1
			}
			given.Stacks = append(given.Stacks, t.store(&arrival{header: header, live: memory}, task, runtime))
		}
		tasks = append(tasks, given)
	}
	var problem error
	seen := map[*store.File]bool{nil: true}
	for mapping := range view.Mappings() {
		if !seen[mapping.File] && !t.barren[mapping.File] {
			seen[mapping.File] = true
			problem = cmp.Or(problem, t.listIn(mapping.File, memory, mapping.Start-mapping.Offset, visit))
		}
	}
	if problem = cmp.Or(memory.Err, problem); problem != nil {
		t.options.Warn(fmt.Sprintf("tasks of process %d are left out: %v", thread.PID, problem))
	}
	return tasks
}

func (t *taskPass) listIn(file *store.File, memory *procfs.Memory, bias uint64, visit func(*runtimes.Task, walker.Runtime)) error {
	if image, err := file.Open(); err == nil {
		defer image.Close()
		for i, runtime := range all.Runtimes {
			var reader runtimes.Reader
			if active := t.runtimes.byNumber[all.Number(i)]; active != nil {
				reader = active.Reader
			}
			if runtime.Tasks == nil || runtime.NewReader != nil && reader == nil {
				continue
			}
			if list := runtime.Tasks(image, reader); list != nil {
				return list(memory, bias, func(task *runtimes.Task) { visit(task, all.Number(i)) })
			}
		}
	}
	t.barren[file] = true
	return nil
}

// store returns the identity of a task's stack.
func (t *taskPass) store(a *arrival, task *runtimes.Task, runtime walker.Runtime) uint64 {
	b := t.newBuilder(&a.header)
	switch host := &arch.Host.Frames; {
	case task.Frames != nil:
		for _, frame := range task.Frames {
			frame.Runtime = uint16(runtime)
			b.addRuntimeFrame(frame)
		}
		if b.cut(t.snapshots.limitOf(a)) && a.header.Limit == 0 {
			b.truncated = reasonTooDeep
		}
	case task.Stack != nil:
		a.bytes, a.pieces = task.Stack, []piece{{task.SP, 0, len(task.Stack)}}
		if a.start.Pc, a.start.Sp = task.PC, task.SP; task.Exact {
			a.start.Exact = 1
		}
		if host.Link != arch.NoRegister {
			a.start.Registers[host.Link], a.start.KnownRegisters = task.Link, uint16(host.Link)+1
		}
		b.truncated = t.snapshots.finish(a, &b, nil)
	default:
		return uint64(walker.ThreadRunning)
	}
	identity := b.identity(t.walker)
	if !t.known.touch(identity) {
		t.end(identity, &b)
	}
	return identity
}
