package stacks

import (
	"maps"
	"slices"

	"sonde/bpf/walker"
)

// IsProvisional reports whether an identity stands for one event's snapshot. It equals no
// other in the kernel, so each such event makes a row of its own there.
func IsProvisional(identity uint64) bool { return identity&walker.Provisional != 0 }

// Candidates returns the identities that are worth forgetting: the provisional ones, and all
// the others whenever their number has doubled. The caller then waits for running programs,
// handles the events that have arrived, and passes to Forget those that no map holds.
func (s *Service) Candidates() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.known
	k.unattended = 0
	candidates := slices.Collect(maps.Keys(k.provisional))
	// From here on the kernel sends a stack again at its next event, which saves it from Forget.
	if len(k.identities)+len(k.stacks) >= k.collectAt && s.walker.Resend() == nil {
		k.round++
		s.collecting = true
		candidates = slices.AppendSeq(candidates, maps.Keys(k.identities))
	}
	return candidates
}

// hold keeps the name of a place, whatever becomes of its process or its file.
func (s *Service) hold(p place) {
	if p.File != nil {
		s.files.Hold(p.Frame)
	} else if p.perfMap != nil {
		p.perfMap.Hold(within(p.address, p.Kind))
	}
}

func (s *Service) release(p place) {
	if p.File != nil {
		s.files.Release(p.Frame)
	} else if p.perfMap != nil {
		p.perfMap.Release(within(p.address, p.Kind))
	}
}

// Forget drops identities of the last call of Candidates, unless they have been used since.
func (s *Service) Forget(identities []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
	k := s.known
	for _, identity := range identities {
		if IsProvisional(identity) {
			s.forgetProvisional(identity)
		} else if k.identities[identity].round != k.round {
			delete(k.identities, identity)
		}
	}
	if s.collecting {
		s.collecting = false
		for _, p := range k.sweep() {
			s.release(p)
		}
		s.pythons.forget(k.round)
	}
}
