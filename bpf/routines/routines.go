// Package routines is the C library of what generated code calls, apart from stacks.
package routines

//go:generate sh ../include/compile routines routines.c

import (
	"slices"
	"sync"

	"sonde/bpf/loader"
)

// The library's functions.
const (
	// Claim takes a pool of scratch.h, and returns the address of a slot, or null. To give
	// the slot back, take one from its first word atomically.
	Claim = "sonde_claim"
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
	// GoCallID takes the address of a g and a place in its stack, and returns a number that outlasts a move of the stack.
	GoCallID = "sonde_go_call_id"
	// Jumps takes the opcode of a conditional jump and the flags, and returns whether it is taken, in 32 bits.
	Jumps = "sonde_jumps"
)

// The functions of trails_amd64.h. Each takes the number of a trail and the id of a call.
const (
	// TrailLeave also takes the function's address.
	TrailLeave  = "sonde_trail_leave"
	TrailArrive = "sonde_trail_arrive"
	TrailPass   = "sonde_trail_pass"
	// TrailOrigin returns the function's address, or 0 if the call has not come from there.
	TrailOrigin = "sonde_trail_origin"
	// TrailEnd returns, in 32 bits, whether there was a trail.
	TrailEnd = "sonde_trail_end"
)

// The functions of callers.h. Their results have 32 bits.
const (
	// NoteCall takes a trail, the id of a call and the address of its instruction.
	NoteCall = "sonde_note_call"
	// Depart takes a trail, the id of a call, the function's address, the return address and the
	// process's id. It returns 0, or else the return will be missed; after Asked, unless it is called again.
	Depart = "sonde_depart"
	// AwaitCaller takes the trail, the return address and the process's id. It is for sleepable programs.
	AwaitCaller = "sonde_await_caller"
	// BackInCaller takes a trail, the id of a call and the return address. It returns whether the trail ends there.
	BackInCaller = "sonde_back_in_caller"

	// Asked is what Depart returns while sonde has yet to answer.
	Asked = 1
)

// The maps of callers.h.
const (
	// Questions is a ring buffer of Question.
	Questions = "sonde_questions"
	// Answers has an Answer for each Caller.
	Answers = "sonde_answers"
	// Overdue has one word, which is not 0 if a thread has given up waiting. No other waits until it is cleared.
	Overdue = "sonde_overdue"
)

// A Caller is a return address in a process, at which a trail may end.
type Caller struct {
	ReturnAddress  uint64
	Process, Trail uint32
}

// A Question asks for breakpoints at a Caller.
type Question struct {
	Caller
	// Calls is how many calls are to end there in one return.
	Calls uint64
}

// An Answer says how many calls can end at a Caller in one return.
type Answer struct {
	// Deadline is 0 once sonde has answered.
	Deadline uint64
	Calls    uint32
	// Final is not 0 if there is no use in asking for more.
	Final uint16
	// Padding is how far the breakpoint lies past the return address.
	Padding uint16
}

const (
	// ScratchHeader is how many bytes at the start of a slot are the pool's own.
	ScratchHeader = 8
	// MaxBytes is the greatest size that Compare and Search take.
	MaxBytes = 32768
)

// Used reports whether any of the library's functions is among those called.
func Used(calls map[string]bool) bool {
	all := []string{Claim, Raise, Compare, Search, Digest, GoroutineID, ThreadGoroutine, GoCallID, TrailLeave, TrailArrive, TrailPass, TrailOrigin, TrailEnd, NoteCall, Depart}
	return slices.ContainsFunc(all, func(name string) bool { return calls[name] })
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
