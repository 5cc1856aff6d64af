package walker

import "unsafe"

// The library functions that the program of a tasks probe calls, besides those for threads. See c/tasks.h.
const (
	// EnterTask is EnterThread. At Undecided the program calls AskTaskStack for each of its stacks, and pauses.
	EnterTask = "sonde_enter_task"
	// AskTaskStack takes an encoded Request, and an index for IteratedUserStack. The indexes count up from 0.
	AskTaskStack = "sonde_ask_task_ustack"
	// TaskWord takes an index. The task's id is word 0, and its state takes the others.
	TaskWord = "sonde_task_word"
)

// A Task is a goroutine or the like, as a tasks probe sees it.
type Task struct {
	ID    uint64
	State string
	// Stacks has an identity for each request.
	Stacks []uint64
}

// A VisitedThread is the one at which the program of a tasks probe has paused.
type VisitedThread struct {
	PID, TID, GlobalPID int
	Requests            []Request
}

// GiveTask has the paused program run for the task that next returns. With nil it goes on to another thread.
func (w *Walker) GiveTask(next func(VisitedThread) *Task) error {
	iterated := w.loader.Existing(walkerMapSondeIterated)
	var thread walkerIteratedThread
	if err := iterated.Lookup(uint32(0), &thread); err != nil || thread.Verdict != Undecided {
		return err
	}
	visited := VisitedThread{PID: int(thread.Pid), TID: int(thread.Tid), GlobalPID: int(thread.GlobalPid)}
	for _, word := range thread.Requests[:thread.Tries] {
		visited.Requests = append(visited.Requests, Request{Limit: uint16(word & requestLimit), Addresses: word&requestAddresses != 0})
	}
	thread.Verdict = PassedOver
	if task := next(visited); task != nil {
		thread.Verdict, thread.Description = Admitted, [len(thread.Description)]uint64{task.ID}
		copy(thread.Stacks[:], task.Stacks)
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&thread.Description[1])), 8*(len(thread.Description)-1)-1), task.State)
	}
	return iterated.Put(uint32(0), &thread)
}
