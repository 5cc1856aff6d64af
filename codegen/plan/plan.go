// Package plan describes a compiled unit: its programs, and the layout of everything that
// they share with user space. It is all that the runtime knows of the generated code.
//
// Numbers in maps and events are in the machine's byte order. A value of the language is
// laid out as its type says.
package plan

import (
	"time"

	"github.com/cilium/ebpf"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
)

// A Unit is one script, or one entry at the prompt.
type Unit struct {
	// Programs are in the order of the script.
	Programs []*Program
	// Specs are the kernel maps that this unit adds, to be declared to the loader.
	Specs []*ebpf.MapSpec
	// Maps are the script's maps that this unit adds. Its programs may use earlier ones too.
	Maps []*Map
	// Events have consecutive ids, which go on from those of the unit before.
	Events []*Event
	Losses []*Loss
	// Gate is the runtime's to read and write, but exit() stores Exited in it before its event.
	Gate Word
	// Texts are those of the checked program.
	Texts []string
	// Strings are the script's own string constants that hold a control character. They may repeat.
	Strings []string
	// Calls names each function of the C libraries that a program calls.
	Calls map[string]bool
	// CgroupNames are those that the programs use.
	CgroupNames []CgroupName
	// Exact has each probe, of this unit or an earlier one, with a user stack on whose value
	// the run depends from now on. The kernel must finish those walks.
	Exact []*checked.Probe
	// Switches take walker.Exactly, which makes the stacks of earlier units exact. Until then
	// those may have put provisional identities in the Provisional maps.
	Switches    []Word
	Provisional []*Map
}

// Exited is what exit() leaves in Unit.Gate.
const Exited = 2

// A Program is the code of one probe, for all the targets that can share it.
type Program struct {
	// Spec has the instructions, their flags and a name. Whoever attaches it fills in the program type,
	// the attach type and the licence.
	Spec *ebpf.ProgramSpec
	// ProbeID is unique in the run, and not zero. It is what walker.Request carries.
	ProbeID uint32
	Probe   *checked.Probe
	// Targets are some or all of the probe's.
	Targets []probe.Target
	// ReadsCookie is set if each target must be attached with its index in Targets as its cookie.
	ReadsCookie bool
	// TypedContext is set if the verifier must know the types of the probe's arguments.
	TypedContext bool
}

// A Word names 8 aligned bytes in the only value of an array that can be memory-mapped.
// Programs change it atomically.
type Word struct {
	// Map is the name of the array, one of Unit.Specs. It is empty where there is no word.
	Map    string
	Offset uint32
}

// A Loss counts the times that one place in the script could not do its work.
type Loss struct {
	Count Word
	Cause Cause
	Span  diag.Span
	// Map is the map that was not updated, for the causes that have one.
	Map *Map
	// Turns is how many a loop was given, for LoopTooLong.
	Turns int
}

// The time that a loop has in one event.
const (
	// LoopTime is half of what the kernel takes for a CPU that has locked up.
	LoopTime = 5 * time.Second
	// EndlessLoopTime is for a loop that was stopped in an earlier event.
	EndlessLoopTime = time.Millisecond
)

// A Cause is the reason for a Loss.
type Cause uint8

// The causes of loss.
const (
	// RingFull drops an event.
	RingFull Cause = iota
	// MapFull drops an update with a new key, because the map has all the keys it may hold.
	MapFull
	// MapBusy drops an update that the kernel refused for lack of memory or of a lock,
	// and that the map's Spare could not take either.
	MapBusy
	// ScratchBusy skips a whole run of a probe, because all scratch memory is in use.
	ScratchBusy
	// ReturnMissed skips a uretprobe, because the function ended in a tail call and its caller had no breakpoints.
	ReturnMissed
	// LoopTooSlow stops a loop that has had its LoopTime or its EndlessLoopTime.
	LoopTooSlow
	// LoopTooLong stops a loop that has had all the turns that this kernel can give it.
	LoopTooLong
	// These causes make a read of memory give zeros. NullRead is for an address near zero.
	NullRead
	AbsentUserPage
	BadKernelAddress
	UserAddressAsKernel
	KernelAddressAsUser
	// BufferCut reads fewer bytes than the script asked for, because no buffer holds more.
	BufferCut
	// StackWithoutTable skips a whole run of a probe that depends on a user stack's value, because the
	// kernel did not yet have the rules of a file. With StackWithoutRule, a rule was beyond the kernel's walker.
	StackWithoutTable
	StackWithoutRule
	// CgroupUnnamed skips a whole run of a probe that depends on a CgroupName which the kernel does not have yet.
	CgroupUnnamed
	// EntryUnseen skips a whole run of a probe that needs values from its call's entry, and has none.
	EntryUnseen
)
