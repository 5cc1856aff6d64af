package stacks

import (
	"sonde/bpf/walker"
)

// The reasons for which the kernel ends a walk early.
var kernelReasons = [walker.NumCounters]string{
	walker.TooDeep:       reasonTooDeep,
	walker.KernelLimit:   "perf_event_max_stack reached",
	walker.Unreadable:    "stack not readable",
	walker.NoRules:       "no unwind rules",
	walker.InExecve:      reasonInExecve,
	walker.RegistersLost: "user registers not found",
	walker.Not64Bit:      "32-bit program",
	walker.NoScratch:     "out of scratch memory",
	walker.NoRoom:        "no room for a snapshot",
	walker.ThreadRunning: "thread is running",
}

const (
	reasonTooDeep     = "max_stack_depth reached"
	reasonInExecve    = "inside execve"
	reasonSnapshotCut = "max_snapshot_bytes reached"
	reasonUnsent      = "no room to send the stack"
)

// An assembler makes stored stacks of arrivals. It ties each frame to its file while that can still be had.
type assembler struct {
	walker    *walker.Walker
	options   *Options
	known     *known
	kernel    *kernelFrames
	processes *processes
	runtimes  *runtimeSet
	rules     *ruleLoader
	snapshots *snapshotWalker
	threads   *threadWalker
}

func (as *assembler) assemble(a *arrival) {
	if a.record != nil {
		as.runtimes.receive(a.record, a.bytes)
		return
	}
	header := &a.header
	if as.known.touch(header.Identity) || !as.known.admit(header.Identity) {
		return
	}
	b := as.newBuilder(header)
	switch {
	case header.Kind == walker.KindKernel:
		as.kernel.add(b.draft, a.frames)
		b.truncated = kernelReasons[header.Outcome]
	case header.Outcome == walker.AskThread:
		b.truncated = as.threads.finish(a, &b)
	case header.Outcome.HasSnapshot():
		b.truncated = as.snapshots.finish(a, &b, nil)
	default:
		b.truncated = as.addWalked(a, &b)
	}
	as.rules.tables.touch(a.frames)
	as.end(header.Identity, &b)
	if b.identifies {
		as.known.finals[header.Identity] = b.identity(as.walker)
	}
}

func (as *assembler) newBuilder(header *walker.StackHeader) builder {
	return builder{
		draft: as.known.begin(header), processes: as.processes, runtimes: as.runtimes, header: header,
		withLines: as.options.Config.ShowDebugInfo || header.Addresses != 0,
		// A threads probe waits for the final identity, and at a prompt that may be wanted later.
		identifies: header.Outcome == walker.AskThread || as.options.Interactive && IsProvisional(header.Identity),
	}
}

// end stores a stack under an identity.
func (as *assembler) end(identity uint64, b *builder) {
	if b.header.Limit > 0 { // One of the kernel's frames may stand for several that were inlined.
		b.draft.cut(int(b.header.Limit))
	}
	for _, p := range as.known.end(identity, b.draft) {
		as.processes.hold(p)
	}
}

// addWalked adds a user stack that the kernel has walked to its end, and returns why it is truncated, if it is.
func (as *assembler) addWalked(a *arrival, b *builder) (reason string) {
	b.addFrames(as.processes.viewOf(a), a.frames)
	switch header := &a.header; {
	case header.Outcome == walker.FramesMissing:
		return as.runtimes.byNumber[header.Runtime].missingReason()
	case (header.Outcome == walker.Whole || header.Outcome == walker.Cut) && header.Kind == walker.KindUser && b.lacking() != nil:
		return b.lacking().missingReason()
	}
	return kernelReasons[a.header.Outcome]
}
