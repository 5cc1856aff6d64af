package walker

// The library functions that the program of a threads probe calls. c/threads.h describes its turns.
const (
	// EnterThread takes the address of the iterator's task, and returns a Verdict.
	EnterThread = "sonde_enter_thread"
	// ThreadReady returns whether the user stacks that were asked for are the thread's present ones, or cannot be had.
	ThreadReady = "sonde_thread_ready"
	// AskUserStack takes the context, an encoded Request, and an index below MaxThreadStacks.
	AskUserStack = "sonde_ask_thread_ustack"
	// IteratedUserStack takes that index, and returns an identity.
	IteratedUserStack = "sonde_thread_ustack"
	// IteratedKernelStack is KernelStack for the iterator's thread.
	IteratedKernelStack = "sonde_thread_kstack"
	// IteratedUserSymbol is UserSymbol for it.
	IteratedUserSymbol = "sonde_thread_usym"
	// IteratedProcessID and IteratedThreadID return its ids in sonde's pid namespace.
	IteratedProcessID = "sonde_thread_pid"
	IteratedThreadID  = "sonde_thread_tid"
)

// MaxThreadStacks is how many different requests for a user stack one program may have.
const MaxThreadStacks = len(walkerIteratedThread{}.Stacks)

// The verdicts on a thread. At Undecided the program must pause.
const (
	Undecided  = walkerVerdictUNDECIDED
	PassedOver = walkerVerdictPASSED_OVER
	Admitted   = walkerVerdictADMITTED
)

// StartThreads forgets the thread at which the last iteration ended.
func (w *Walker) StartThreads() error {
	return w.loader.Existing(walkerMapSondeIterated).Put(uint32(0), &walkerIteratedThread{})
}

// FilterThread gives the verdict that a paused program waits for, and reports false if it waits for none.
// The global id is that of the outermost pid namespace.
func (w *Walker) FilterThread(admits func(pid, tid, globalPID int) bool) (bool, error) {
	iterated := w.loader.Existing(walkerMapSondeIterated)
	var thread walkerIteratedThread
	if err := iterated.Lookup(uint32(0), &thread); err != nil || thread.Verdict != Undecided {
		return false, err
	}
	thread.Verdict = PassedOver
	if admits(int(thread.Pid), int(thread.Tid), int(thread.GlobalPid)) {
		thread.Verdict = Admitted
	}
	return true, iterated.Put(uint32(0), &thread)
}

// FinishThread replaces the provisional identities that a paused program has asked for, where final knows them.
func (w *Walker) FinishThread(final func(provisional uint64) (uint64, bool)) error {
	iterated := w.loader.Existing(walkerMapSondeIterated)
	var thread walkerIteratedThread
	if err := iterated.Lookup(uint32(0), &thread); err != nil {
		return err
	}
	for i, provisional := range thread.Stacks {
		if identity, known := final(provisional); known {
			thread.Stacks[i] = identity
		}
	}
	return iterated.Put(uint32(0), &thread)
}
