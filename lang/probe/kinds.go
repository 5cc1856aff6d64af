// Package probe holds the table of probe types, parses attach points, and
// describes the targets that they expand to.
package probe

import (
	"slices"
	"strings"

	"sonde/lang/types"
)

// Kind is a probe type, by its full name.
type Kind string

// The probe types.
const (
	Begin         Kind = "begin"
	End           Kind = "end"
	Threads       Kind = "threads"
	Tasks         Kind = "tasks"
	Test          Kind = "test"
	Bench         Kind = "bench"
	Self          Kind = "self"
	Interval      Kind = "interval"
	Profile       Kind = "profile"
	Software      Kind = "software"
	Hardware      Kind = "hardware"
	Watchpoint    Kind = "watchpoint"
	Tracepoint    Kind = "tracepoint"
	RawTracepoint Kind = "rawtracepoint"
	Kprobe        Kind = "kprobe"
	Kretprobe     Kind = "kretprobe"
	Fentry        Kind = "fentry"
	Fexit         Kind = "fexit"
	Uprobe        Kind = "uprobe"
	Uretprobe     Kind = "uretprobe"
	USDT          Kind = "usdt"
	Iter          Kind = "iter"
)

// Type is one entry of the table of probe types.
type Type struct {
	Kind      Kind
	Aliases   []string
	Forms     []string    // how it is written, after the name
	Space     types.Space // where its arguments point
	Registers bool        // whether its context starts with the interrupted code's pt_regs
	Doc       string

	parse func(ap *AttachPoint, parts []string) error
}

// Types is the table of probe types.
var Types = []Type{
	{Kind: Begin, parse: parseBare, Doc: "Runs once, before other probes are live."},
	{Kind: End, parse: parseBare, Doc: "Runs once, after other probes have stopped."},
	{Kind: Threads, Forms: []string{string(Begin), string(End)}, parse: parseThreads, Doc: "Runs for each thread, running or not, just after other probes go live or just before they stop."},
	{Kind: Tasks, Forms: []string{string(Begin), string(End)}, parse: parseThreads, Doc: "Likewise runs for each goroutine and each asyncio task."},
	{Kind: Test, Forms: []string{"NAME"}, parse: parseNamed, Doc: "Runs under `--test`, and fails if it returns other than 0."},
	{Kind: Bench, Forms: []string{"NAME"}, parse: parseNamed, Doc: "Is timed under `--bench`."},
	{Kind: Self, Forms: []string{"signal:NAME"}, parse: parseSelf, Doc: "Runs when sonde receives the signal."},
	{Kind: Interval, Aliases: []string{"i"}, Forms: timerForms, parse: parseTimer, Doc: "Runs on a timer, in sonde's own process."},
	{Kind: Profile, Aliases: []string{"p"}, Forms: timerForms, Registers: true, parse: parseTimer, Doc: "Samples every CPU."},
	{Kind: Software, Aliases: []string{"s"}, Forms: counterForms, Registers: true, parse: parseCounter, Doc: "Samples a counter of the kernel's, such as `page-faults`."},
	{Kind: Hardware, Aliases: []string{"h"}, Forms: counterForms, Registers: true, parse: parseCounter, Doc: "Samples a counter of the processor's, such as `cache-misses`."},
	{Kind: Watchpoint, Aliases: []string{"w"}, Forms: []string{"ADDRESS:LENGTH:MODE"}, Registers: true, parse: parseWatchpoint, Doc: "Runs when memory is read (`r`), written (`w`) or executed (`x`)."},
	{Kind: Tracepoint, Aliases: []string{"t"}, Forms: []string{"CATEGORY:EVENT"}, parse: parseTracepoint, Doc: "A static event in the kernel."},
	{Kind: RawTracepoint, Aliases: []string{"rt"}, Forms: []string{"[MODULE:]EVENT"}, parse: parseInModule, Doc: "A tracepoint, with the arguments that the kernel passed to it."},
	{Kind: Kprobe, Aliases: []string{"k"}, Forms: []string{"[MODULE:]FUNCTION[+OFFSET]", "ADDRESS"}, Registers: true, parse: parseKprobe, Doc: "An instruction of the kernel."},
	{Kind: Kretprobe, Aliases: []string{"kr"}, Forms: []string{"[MODULE:]FUNCTION", "ADDRESS"}, Registers: true, parse: parseKprobe, Doc: "The return of a kernel function."},
	{Kind: Fentry, Aliases: []string{"f", "kfunc"}, Forms: fentryForms, parse: parseFentry, Doc: "The entry of a kernel function, with typed arguments."},
	{Kind: Fexit, Aliases: []string{"fr", "kretfunc"}, Forms: fentryForms, parse: parseFentry, Doc: "The return of a kernel function, with typed arguments and result."},
	{Kind: Uprobe, Aliases: []string{"u"}, Forms: []string{"FILE:[cpp:]FUNCTION[+OFFSET]", "FILE:inline:FUNCTION", "FILE:ADDRESS", "FILE@SOURCE:LINE[:COLUMN]"}, Space: types.User, Registers: true, parse: parseUprobe, Doc: "An instruction of a program or library."},
	{Kind: Uretprobe, Aliases: []string{"ur"}, Forms: []string{"FILE:[cpp:]FUNCTION", "FILE:ADDRESS"}, Space: types.User, Registers: true, parse: parseUprobe, Doc: "The return of a function of a program or library."},
	{Kind: USDT, Aliases: []string{"U"}, Forms: []string{"FILE:[PROVIDER:]NAME"}, Space: types.User, Registers: true, parse: parseInFile, Doc: "A static event in a program or library."},
	{Kind: Iter, Aliases: []string{"it"}, Forms: []string{"OBJECT[:PIN]"}, parse: parseIter, Doc: "Runs for each task, file or other kernel object."},
}

var (
	timerForms   = []string{"hz:RATE", "s|ms|us:COUNT", "DURATION"}
	counterForms = []string{"EVENT[:COUNT]"}
	fentryForms  = []string{"[MODULE:]FUNCTION", "bpf:[ID:]PROGRAM"}
)

// Type returns the table's entry for k.
func (k Kind) Type() Type {
	t, _ := Find(string(k))
	return t
}

// VisitsThreads reports whether the probe comes to each thread in turn, rather than running in it.
func (k Kind) VisitsThreads() bool { return k == Threads || k == Tasks }

// Find returns the probe type with a full or short name. Full names may be in any letter case.
func Find(name string) (Type, bool) {
	for _, t := range Types {
		if strings.EqualFold(name, string(t.Kind)) || slices.Contains(t.Aliases, name) {
			return t, true
		}
	}
	return Type{}, false
}
