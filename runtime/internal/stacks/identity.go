package stacks

// This file has what the rest of a run can do with an identity.

import (
	"sonde/bpf/walker"
)

// IsProvisional reports whether an identity stands for one event's snapshot. It equals no
// other in the kernel, so each such event makes a row of its own there.
func IsProvisional(identity uint64) bool { return identity&walker.Provisional != 0 }

// find takes in what has arrived if an identity is not known yet.
func (s *Service) find(identity uint64) *stack {
	st := s.known.find(identity)
	if st == nil && identity >= uint64(walker.NumCounters) {
		s.sync()
		st = s.known.find(identity)
	}
	return st
}

// Resolve returns the named frames of an identity.
func (s *Service) Resolve(identity uint64) Stack {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch st := s.find(identity); {
	case st != nil:
		return s.namer.name(st)
	case identity == uint64(walker.FramesMissing): // With no frame, the kernel has sent nothing that names the runtime.
		return Stack{Truncated: "a runtime's" + framesMissing}
	case identity < uint64(walker.NumCounters):
		return Stack{Truncated: kernelReasons[identity]}
	}
	s.known.missed++
	return Stack{Truncated: reasonUnsent}
}

// Text returns the string that its file has at a usym's address, or "".
func (s *Service) Text(identity uint64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.find(identity); st != nil && st.depth() > 0 {
		return s.known.sites[st.siteAt(0)].Text()
	}
	return ""
}

// Canonical returns one identity for all that have the same frames. It is never provisional.
// It is a candidate for forgetting like any other, so a caller that stores it holds it.
func (s *Service) Canonical(identity uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.find(identity)
	if st == nil {
		return identity
	}
	s.known.put(st.canonical, st)
	return st.canonical
}

// Final returns the identity that the kernel would have given a provisional one's stack, if that has been noted.
func (s *Service) Final(provisional uint64) (final uint64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.find(provisional)
	return s.known.final(provisional)
}

// Candidates returns the identities that are worth forgetting: the provisional ones, and all
// the others whenever their number has doubled. The caller then waits for running programs,
// handles the events that have arrived, and passes to Forget those that no map holds.
func (s *Service) Candidates() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	// From here on the kernel sends a stack again at its next event, which saves it from Forget.
	if s.known.hasDoubled() && s.walker.Resend() == nil {
		s.known.startCollection()
	}
	return s.known.candidates()
}

// Forget drops identities of the last call of Candidates, unless they have been used since.
func (s *Service) Forget(identities []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
	s.known.forget(identities)
	if s.known.collecting {
		for _, p := range s.known.endCollection() {
			s.processes.release(p)
		}
		s.processes.forgetNames()
	}
}

// StartThreads prepares for one pass of a threads probe. The caller calls resume whenever the
// probe's program has paused. admits says which threads it is to run for.
func (s *Service) StartThreads(admits func(pid, tid, globalPID int) bool) (resume func() error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assembler.threads.startPass()
	return func() error {
		filtered, err := s.walker.FilterThread(admits)
		if filtered || err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sync()
		return s.walker.FinishThread(s.known.takeFinal)
	}, s.walker.StartThreads()
}
