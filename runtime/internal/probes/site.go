package probes

import (
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/runtime/internal/usertypes"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/usdt"
)

// A site is the Detail of a target.
type site struct {
	// fromWildcard is set if a wildcard matched the target, which is then no mistake if it cannot be probed.
	fromWildcard bool
	// binary has the function of a uprobe, or the note of a USDT.
	binary *Binary
	note   usdt.Site
	// statement is that of a source line or of an inlined call.
	statement *debuginfo.Statement
	// host and offset place its breakpoint. A tail call may lead to another file than binary.
	host   *Binary
	offset uint64
	// function, unless nil, is the probed one, if the breakpoint is in that and has yet to be moved. isEntry is set if it is on its entry.
	function *elffile.Symbol
	isEntry  bool
	// refusal says why the kernel must not be asked to set it.
	refusal error
}

// inMappedFile returns the offsets that the kernel takes, which in an archive are from the start of that.
func (s site) inMappedFile() (offset, semaphore uint64) {
	if s.note.Semaphore != 0 {
		semaphore = s.host.Start + s.note.Semaphore
	}
	return s.host.Start + s.offset, semaphore
}

func siteOf(target probe.Target) site {
	found, _ := target.Detail.(site)
	return found
}

func placeInSource(target probe.Target) usertypes.Place {
	return usertypes.Place{AttachPoint: target.AttachPoint, Statement: siteOf(target).statement}
}

// BinaryOf returns the file of a uprobe or a USDT, or nil for another target.
func BinaryOf(target probe.Target) *Binary { return siteOf(target).binary }

// PlaceOf returns the file and the offset of the instruction that a uprobe or a USDT stands for, or nil for another target.
func PlaceOf(target probe.Target) (*Binary, uint64) {
	at := siteOf(target)
	if pc := processor.Host.Offset(processor.Host.PC) / 8; pc < probe.MovedRegisters {
		at.offset += uint64(target.Breakpoint.Added[pc])
	}
	return at.host, at.offset
}

// matched returns the target with this group and name that a point expands to.
func matched(point probe.AttachPoint, group, name string) probe.Target {
	detail := site{fromWildcard: point.HasWildcard()}
	point.Group, point.Name = group, name
	return probe.Target{AttachPoint: point, Detail: detail}
}

// BreakpointOf is PlaceOf for where it is set.
func BreakpointOf(target probe.Target) (*Binary, uint64) {
	return siteOf(target).host, siteOf(target).offset
}
