package walker

// The library functions that the program of a threads probe calls. c/visit.h describes its turns.
const (
	// Visit takes the address of the iterator's task, and returns a Verdict.
	Visit = "sonde_visit"
	// VisitReady returns whether the user stacks that were asked for are the thread's present ones, or cannot be had.
	VisitReady = "sonde_visit_ready"
	// AskUserStack takes the context, an encoded Request, and an index below MaxVisitStacks.
	AskUserStack = "sonde_ask_ustack"
	// VisitedUserStack takes that index, and returns an identity.
	VisitedUserStack = "sonde_visited_ustack"
	// VisitedKernelStack is KernelStack for the visited thread.
	VisitedKernelStack = "sonde_visited_kstack"
	// VisitedProcessID and VisitedThreadID return its ids in sonde's pid namespace.
	VisitedProcessID = "sonde_visited_pid"
	VisitedThreadID  = "sonde_visited_tid"
)

// MaxVisitStacks is how many different requests for a user stack one program may have.
const MaxVisitStacks = len(walkerVisit{}.Stacks)

// The verdicts on a thread. At Undecided the program must pause.
const (
	Undecided  = walkerVerdictUNDECIDED
	PassedOver = walkerVerdictPASSED_OVER
	Admitted   = walkerVerdictADMITTED
)

// StartVisits forgets the last thread that was visited.
func (w *Walker) StartVisits() error {
	return w.loader.Existing(walkerMapSondeVisits).Put(uint32(0), &walkerVisit{})
}

// JudgeVisit gives the verdict that a paused program waits for, and reports false if it waits for none.
// The global id is that of the outermost pid namespace.
func (w *Walker) JudgeVisit(admits func(pid, tid, globalPID int) bool) (bool, error) {
	visits := w.loader.Existing(walkerMapSondeVisits)
	var visit walkerVisit
	if err := visits.Lookup(uint32(0), &visit); err != nil || visit.Verdict != Undecided {
		return false, err
	}
	visit.Verdict = PassedOver
	if admits(int(visit.Pid), int(visit.Tid), int(visit.GlobalPid)) {
		visit.Verdict = Admitted
	}
	return true, visits.Put(uint32(0), &visit)
}

// SettleVisit replaces the provisional identities that a paused program has asked for, where final knows them.
func (w *Walker) SettleVisit(final func(provisional uint64) (uint64, bool)) error {
	visits := w.loader.Existing(walkerMapSondeVisits)
	var visit walkerVisit
	if err := visits.Lookup(uint32(0), &visit); err != nil {
		return err
	}
	for i, provisional := range visit.Stacks {
		if identity, known := final(provisional); known {
			visit.Stacks[i] = identity
		}
	}
	return visits.Put(uint32(0), &visit)
}
