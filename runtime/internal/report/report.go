// Package report is what a run has to say, as plain data: events, and maps over a window of time.
//
// All that a report refers to has been decoded and named, so it needs neither the kernel nor the
// traced programs. It does not change once it is made, and may be read on any goroutine.
package report

import "time"

// A Report is a *Text, Print, *Span, Origin, *Map, *Notice, Attached, Lost, Declared, Dropped, Window or Ending.
type Report interface{ isReport() }

func (*Text) isReport()    {}
func (Print) isReport()    {}
func (*Span) isReport()    {}
func (Origin) isReport()   {}
func (*Map) isReport()     {}
func (*Notice) isReport()  {}
func (Attached) isReport() {}
func (Lost) isReport()     {}
func (Declared) isReport() {}
func (Dropped) isReport()  {}
func (Window) isReport()   {}
func (Ending) isReport()   {}

// A Call is the function of the script that an event comes from.
type Call uint8

// The calls. Fault stands for sonde's own warnings about the script.
const (
	Printf Call = iota
	Time
	Cat
	Join
	System
	Errorf
	Warnf
	Fault
)

// A Text is the finished text of Printf, Time, Cat, Join or System. Unlike most reports it is
// only lent to a sink, so that an event costs no allocation.
type Text struct {
	Call Call
	Text []byte
}

// A Print has the argument of print, if that is no map. Like a Text, it is only lent to a sink.
type Print struct{ Value Value }

// An Origin is the moment of an event, and its thread. As a report it is only for a timeline, and comes just before a Text or a Print.
type Origin struct {
	Time            time.Time
	SinceBoot       time.Duration
	PID, TID        uint32
	Thread, Process string
}

// A Span is a slice of one thread's time.
type Span struct {
	Name     string
	End      Origin
	Duration time.Duration
	Details  Record
}

// A Notice is a message about one place in the script.
type Notice struct {
	// Call is Errorf, Warnf or Fault.
	Call    Call
	Message string
	// Hint is the remedy, if one is known.
	Hint string
	// Script is the file's name, and is empty if the notice has no place.
	Script       string
	Line, Column int
	// Helper names the kernel's helper that failed, if one did, and Code is its result.
	Helper string
	Code   int64
	// Count is how often a fault occurred, if that is known.
	Count uint64
	// Lost is the same, if each time has cost an update or a run of a probe.
	Lost uint64
	// Diagnostic says all of that to a person, and may quote the script.
	Diagnostic string
}

// Attached says that probes have become live.
type Attached struct{ Probes int }

// Lost counts the events that were dropped since the last Lost.
type Lost struct{ Events uint64 }

// Declared comes before anything else about a map.
type Declared struct{ Schema *Schema }

// Dropped is the last report about a map. What has been reported of it still holds.
type Dropped struct{ Schema *Schema }

// A Window comes before the maps of one window of --every, in a stream that has them all.
type Window struct{ Start, End time.Time }

// Ending comes before the maps that are reported as the run ends.
type Ending struct{}
