package stacks

// The snapshot of a thread that a threads probe visits has only registers. The walk reads the
// thread's live memory, and the kernel then checks that the thread has not run meanwhile.

import (
	"errors"
	"os"

	"sonde/bpf/walker"
	"sonde/usym/procfs"
	"sonde/usym/python"
)

const (
	reasonForbidden = "no permission to read the stack"
	reasonStuck     = "reading the stack timed out"
)

// visits is what one pass over the threads remembers.
type visits struct {
	// stuck are the processes that let a read time out, and so would every further one.
	stuck map[uint32]bool
	// pythons are by the id of their address space.
	pythons map[uint64]*python.Process
}

// StartVisits prepares for one pass of a threads probe. The caller calls resume whenever the
// probe's program has paused. admits says which threads it is to run for.
func (s *Service) StartVisits(admits func(pid, tid, globalPID int) bool) (resume func() error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visits = visits{map[uint32]bool{}, map[uint64]*python.Process{}}
	return func() error {
		judged, err := s.walker.JudgeVisit(admits)
		if judged || err != nil {
			return err
		}
		s.Sync()
		return s.walker.SettleVisit(s.finalVisited)
	}, s.walker.StartVisits()
}

// finishVisited is finish for a visited thread.
func (s *Service) finishVisited(a *arrival, b *builder) (reason string) {
	a.live, b.identified = procfs.OpenMemory(int(a.start.Tid)), &a.header
	if s.visits.stuck[a.header.Pid] {
		a.live.Err = os.ErrDeadlineExceeded
	}
	// Older kernels hide the mappings of a process too, and the walk would end before its first read.
	a.live.Word(a.start.Registers.Sp)
	reason = s.finish(a, b)
	if errors.Is(a.live.Err, os.ErrDeadlineExceeded) {
		s.visits.stuck[a.header.Pid] = true
	}
	return reason
}

// unreadable returns why a visited thread's memory could not be read at all, or "".
func (a *arrival) unreadable() string {
	switch {
	case a.live == nil || a.live.Err == nil:
		return ""
	case errors.Is(a.live.Err, os.ErrPermission):
		return reasonForbidden
	}
	return reasonStuck
}

// visitedPython returns the interpreter that the finisher's frames pass through, or nil.
func (s *Service) visitedPython() *python.Process {
	f := &s.finisher
	for _, frame := range f.frames {
		if !f.enter(within(frame.Address, kindOf(frame.Exact))) {
			continue
		}
		interpreter, bias := s.interpreter(f.last.File), f.last.Start-f.last.Offset
		if interpreter == nil {
			continue
		}
		process := s.visits.pythons[f.view.ID()]
		if process == nil || process.Interpreter != interpreter || process.Bias != bias {
			process = &python.Process{Interpreter: interpreter, Bias: bias}
			s.visits.pythons[f.view.ID()] = process
		}
		return process
	}
	return nil
}

// visitedChain reads a visited thread's Python frames, and gives them as the kernel would have.
func (s *Service) visitedChain(a *arrival, b *builder, limit int) (chain []walker.Frame) {
	process := s.visitedPython()
	if process == nil {
		return nil
	}
	frames, whole := process.Frames(a.live, a.start.ThreadPointer, limit)
	if !whole {
		s.pythons.lost++
		b.lacksPython = true
	}
	for _, frame := range frames {
		code := frame.Code
		identity := s.walker.PythonCode(buildOf(process.Interpreter), code.FirstLine, code.File, code.Name, code.Lines)
		s.pythons.codes[identity] = &pythonCode{Code: *code, round: s.known.round}
		chain = append(chain, walker.Frame{Address: frame.Anchor, File: identity, Offset: uint32(frame.Instruction)})
	}
	return chain
}
