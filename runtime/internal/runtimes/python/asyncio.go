package python

// The tasks of asyncio in a running process.
//
// asyncio.tasks keeps them in a weak set, and from 3.14 each thread's state heads a list of its own. A task has a coroutine,
// and a suspended coroutine has what it awaits on top of its frame's values. That chain, reversed, is the task's stack.
// The process is not stopped, so all is read again until two readings in a row agree on each task.

import (
	"errors"
	"slices"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// A taskReader is one process's.
type taskReader struct {
	objectReader
	threads []uint64
	codes   map[uint64]*codeObject
}

// A reading is what a task was at one time. One that is done has no state.
type reading struct {
	state string
	links []link
}

func asyncioTasks(file *elffile.File, names runtimes.Reader) runtimes.TaskLister {
	interpreter, err := Inspect(file)
	if interpreter == nil && err == nil {
		return nil
	}
	return func(memory *procfs.Memory, bias uint64, visit func(*runtimes.Task)) error {
		if err != nil {
			return err
		}
		r := taskReader{objectReader: objectReader{reader{memory.Read, &interpreter.Layout}, map[uint64]string{}}, codes: map[uint64]*codeObject{}}
		r.threads = (&Process{Interpreter: interpreter, Bias: bias}).threads(r.reader)
		unsettled, problem := r.tasks()
		last := map[uint64]reading{}
		for round := 0; round < runtimes.MaxTaskReadings && len(unsettled) > 0; round++ {
			unsettled = slices.DeleteFunc(unsettled, func(task uint64) bool {
				now := r.read(task)
				if before := last[task]; round == 0 || now.state != before.state || !slices.Equal(now.links, before.links) {
					last[task] = now
					return false
				}
				if now.state != "" {
					visit(&runtimes.Task{State: now.state, Frames: names.(*namer).entries(r.frames(now.links), r.Layout)})
				}
				return true
			})
			memory.Forget()
		}
		for range unsettled {
			visit(&runtimes.Task{State: "running"})
		}
		return problem
	}
}

func (r taskReader) tasks() (tasks []uint64, err error) {
	var interpreters []uint64
	for _, thread := range r.threads {
		interpreters = append(interpreters, r.word(thread+threadInterpreter))
	}
	for _, interpreter := range slices.Compact(interpreters) {
		class := r.global(interpreter, "asyncio.tasks", "_CTask")
		if class == 0 {
			continue
		}
		set := r.weakSet(r.global(interpreter, "asyncio.tasks", "_scheduled_tasks", "_all_tasks"))
		if set == 0 {
			return tasks, errors.New("asyncio's set of tasks is not as sonde knows it")
		}
		for task := range r.referents(set) {
			if r.isInstance(task, class) {
				tasks = append(tasks, task)
			} else if r.kind(task) != "NoneType" {
				err = errors.New("they are not of asyncio's own class Task")
			}
		}
		if r.Minor >= 14 {
			const threadBytes, interpreterBytes = 1 << 10, 16 << 10
			for _, thread := range r.threads {
				tasks = append(tasks, r.listedIn(thread, threadBytes, class)...)
			}
			tasks = append(tasks, r.listedIn(interpreter, interpreterBytes, class)...) // those of threads that have ended
		}
	}
	return tasks, err
}

// listedIn follows the ring that a thread's or an interpreter's state heads, somewhere in its first bytes. A task ends with its two links in that.
func (r taskReader) listedIn(state, size, class uint64) (tasks []uint64) {
	linksAt := r.word(class+typeBasicSize) - 2*wordSize
	for head := state; head < state+size && tasks == nil; head += wordSize {
		if r.word(r.word(head)+wordSize) != head {
			continue
		}
		seen := map[uint64]bool{head: true}
		for node := r.word(head); !seen[node] && r.isInstance(node-linksAt, class); node = r.word(node) {
			tasks, seen[node] = append(tasks, node-linksAt), true
		}
	}
	return tasks
}

// coroutineOf returns that of a task, whose layout no header has. Only a result can be another, and it comes earlier.
func (r taskReader) coroutineOf(task uint64) (coroutine uint64) {
	const maxTaskBytes = 256
	size := min(r.word(r.word(task+objectType)+typeBasicSize), maxTaskBytes)
	for offset := uint64(firstMember); offset < size; offset += wordSize {
		if kind := r.kind(r.word(task + offset)); kind == "coroutine" || kind == "generator" || kind == "async_generator_asend" || kind == "async_generator_athrow" {
			coroutine = r.word(task + offset)
		}
	}
	return coroutine
}

func (r taskReader) read(task uint64) (now reading) {
	for awaited := r.coroutineOf(task); len(now.links) < maxLinks; {
		kind := r.kind(awaited)
		if slices.Contains([]string{"async_generator_asend", "async_generator_athrow", "coroutine_wrapper", "anext_awaitable"}, kind) {
			awaited = r.word(awaited + firstMember)
			kind = r.kind(awaited)
		}
		if kind != "coroutine" && kind != "generator" && kind != "async_generator" {
			break
		}
		frame, state := r.frameOf(awaited)
		found, ok := r.link(frame)
		if !ok || state > frameExecuting {
			break
		}
		if state == frameExecuting {
			return reading{"running", r.calledFrom(frame)}
		}
		now.state, now.links = "waiting", append(now.links, found)
		if awaited = r.awaitedBy(frame, found, state); awaited == 0 {
			break
		}
	}
	slices.Reverse(now.links)
	return now
}

// frameOf takes a generator or a coroutine. Its state is below frameExecuting until it has ended.
func (r taskReader) frameOf(generator uint64) (frame uint64, state int8) {
	frame = generator + uint64(r.GeneratorFrame)
	if r.Minor == 10 {
		return r.word(frame), int8(r.word(r.word(frame) + uint64(r.FrameState)))
	}
	return frame, int8(r.word(generator + uint64(r.GeneratorState)))
}

// awaitedBy returns 0 unless a frame is at an await or a yield from.
func (r taskReader) awaitedBy(frame uint64, at link, state int8) uint64 {
	const suspended, instructionSize, codeBytes, yieldFrom, afterYieldFrom = -1, 2, 48, 72, 2
	next := uint64(at.instruction+1) * instructionSize
	stack, top := frame+uint64(r.FrameStack), r.word(frame+uint64(r.FrameTop))
	switch {
	case state != suspended: // From 3.13, a plain yield has another.
		return 0
	case r.Minor == 10:
		if stack = r.word(stack); uint8(r.word(r.word(at.code+codeBytes)+bytesData+next)) != yieldFrom {
			return 0
		}
	case r.Minor < 13 && uint8(r.word(at.code+uint64(r.CodeSize)+next+1)) < afterYieldFrom: // the argument of RESUME
		return 0
	}
	if r.Minor < 14 {
		top = stack + uint64(uint32(top))*wordSize
	}
	return r.word(top-wordSize) &^ referenceTags
}

// calledFrom returns the frames of the thread that is running one, up to that.
func (r taskReader) calledFrom(outermost uint64) []link {
	for _, thread := range r.threads {
		var links []link
		frame, _ := r.top(thread)
		for range maxLinks {
			found, ok := r.link(frame)
			if !ok {
				break
			}
			if found.owner < ownedByC {
				links = append(links, found)
			}
			if frame == outermost {
				return links
			}
			frame = found.previous
		}
	}
	return nil
}

func (r taskReader) frames(links []link) (frames []Frame) {
	for _, link := range links {
		if r.codes[link.code] == nil {
			code, ok := r.code(link.code)
			if !ok {
				return nil
			}
			r.codes[link.code] = code
		}
		frames = append(frames, Frame{Code: &r.codes[link.code].Code, Instruction: link.instruction})
	}
	return frames
}
