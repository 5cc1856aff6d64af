// Package routines is the C library of what generated code calls, apart from stacks.
package routines

//go:generate sh ../include/compile routines routines.c

import (
	"sync"

	"sonde/bpf/loader"
)

// The library's functions.
const (
	// Claim takes a pool of scratch.h, and returns the address of a slot, or null.
	Claim = "sonde_claim"
	// Fence is FENCE of base.h. Only a processor with a weak order has it.
	Fence = "sonde_fence"
	// Raise takes the address of a word and a number, and makes the word at least that. It
	// returns 0, in 32 bits, if other CPUs kept it from that.
	Raise = "sonde_raise"
	// Compare takes two addresses and a size, and returns what memcmp would, in 32 bits.
	Compare = "sonde_compare"
	// Search takes the address and size of a haystack and then of a needle. It returns the
	// needle's first offset in the haystack or -1, in 32 bits.
	Search = "sonde_search"
	// Digest takes an address, a size and the two words of a secret, and returns a hash of those bytes.
	Digest = "sonde_digest"
	// GoroutineID takes the address of a g of Go's runtime, and returns the id of the goroutine
	// that it is or works for, or 0.
	GoroutineID = "sonde_goroutine_id"
	// ThreadGoroutine takes the thread pointer of any program, and returns the address of its g, or 0.
	ThreadGoroutine = "sonde_thread_goroutine"
	// HeldGoroutine is ThreadGoroutine with two more arguments: the register in which Go's code would have the g, and the stack pointer.
	HeldGoroutine = "sonde_held_goroutine"
	// GoCallID takes the address of a g and a place in its stack, and returns a number that outlasts a move of the stack.
	GoCallID = "sonde_go_call_id"
	// Jumps takes the opcode of a conditional jump and the flags, and returns whether it is taken, in 32 bits.
	Jumps = "sonde_jumps"
)

// The functions of tailcalls.h. Each takes the number of a group of breakpoints and the id of a call.
const (
	// TrackCall also takes the function's address.
	TrackCall = "sonde_track_call"
	// ExpectJump is for a callee's own tail call, and ConfirmJump for a callee's entry.
	ExpectJump  = "sonde_expect_jump"
	ConfirmJump = "sonde_confirm_jump"
	// TrackedFunction returns the function's address, or 0 if the call has not come from there.
	TrackedFunction = "sonde_tracked_function"
	// UntrackCall returns, in 32 bits, whether the call was tracked.
	UntrackCall = "sonde_untrack_call"
)

// The functions of callers.h. Each takes the number of a group first. Their results have 32 bits.
const (
	// NoteCall also takes the id of a call and the address of its instruction.
	NoteCall = "sonde_note_call"
	// JumpPastCall takes the same for a jump to where a call returns, and forgets that call if it was abandoned.
	JumpPastCall = "sonde_jump_past_call"
	// TrackToCaller also takes the id of a call, the function's address, the return address and the
	// process's id. It returns 0, or else the return will be missed; after Requested, unless it is called again.
	TrackToCaller = "sonde_track_to_caller"
	// SendRequest also takes the ReturnAddress, Process and Calls of a Request, and sends it whatever the last response was.
	SendRequest = "sonde_request"
	// AwaitResponse also takes the return address and the process's id. It is for sleepable programs.
	AwaitResponse = "sonde_await_response"
	// BackInCaller also takes the id of a call and the return address. It returns whether a tracked call ends there.
	BackInCaller = "sonde_back_in_caller"

	// Requested is what TrackToCaller returns while sonde has yet to respond.
	Requested = 1
)

// The maps of callers.h.
const (
	// Requests is a ring buffer of Request.
	Requests = "sonde_requests"
	// Responses has a Response for each Caller.
	Responses = "sonde_responses"
	// Overdue has one word, which is not 0 if a thread has given up waiting. No other waits until it is cleared.
	Overdue = "sonde_overdue"
)

// A Caller is a return address in a process, at which the calls that a group tracks may end.
type Caller struct {
	ReturnAddress  uint64
	Process, Group uint32
}

// A Request asks for breakpoints at a Caller.
type Request struct {
	Caller
	// Calls is how many calls are to end there in one return.
	Calls uint64
}

// A Response says how many calls can end at a Caller in one return.
type Response struct {
	// Deadline is 0 once sonde has responded.
	Deadline uint64
	Calls    uint32
	// Final is not 0 if there is no use in asking for more.
	Final uint16
	// Padding is how far the breakpoint lies past the return address.
	Padding uint16
}

const (
	// ScratchHeader is how many bytes at the start of a slot are the pool's own.
	ScratchHeader = 16
	// ScratchShared is where a word of that header says that CPUs share the slot.
	ScratchShared = 8
	// MaxBytes is the greatest size that Compare and Search take.
	MaxBytes = 32768
)

// Used reports whether any of the library's functions is among those called. With no calls it does not read the library.
func Used(calls map[string]bool) (bool, error) {
	for name := range calls {
		graph, err := CallGraph()
		if _, has := graph[name]; has || err != nil {
			return has, err
		}
	}
	return false, nil
}

// Spec returns the library, for a loader. All callers share it.
var Spec = sync.OnceValues(loadRoutines)

// CallGraph returns the frames of the library's functions. The caller must not change it.
var CallGraph = sync.OnceValues(func() (loader.CallGraph, error) {
	library, err := Spec()
	if err != nil {
		return nil, err
	}
	return loader.CallGraphOf(library), nil
})
