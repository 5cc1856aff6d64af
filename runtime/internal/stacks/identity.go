package stacks

// A stack that user space has walked can be given its final identity, which is equal to that of the
// same stack in any probe. A threads probe waits for that, and at a prompt it may be wanted later.

import (
	"hash/crc32"
	"slices"

	"sonde/bpf/walker"
	"sonde/usym/store"
)

// nameNative adds a frame to the identity, if that is wanted.
func (s *Service) nameNative(b *builder, frame store.Frame, address uint64) {
	if b.identified == nil {
		return
	}
	var key uint64
	if frame.File != nil {
		key = s.code.key(frame.File)
	}
	b.names = append(b.names, walker.NativeName(b.identified, key, frame.Offset, address))
}

// identify notes the final identity of a stack that has just been stored.
func (s *Service) identify(b *builder) {
	var generation uint64
	if b.perfMap != nil {
		generation = b.perfMap.Generation()
	}
	s.finals[b.identified.Identity] = s.walker.Identity(b.identified, b.names[:b.depth()], generation, outcomeOf(b))
}

// outcomeOf returns how the kernel's walk would have ended. A reason that only user space has gets a number of its own.
func outcomeOf(b *builder) walker.Outcome {
	switch {
	case b.depth() > 0 && b.depth() == int(b.identified.Limit):
		return walker.Cut
	case b.truncated == "":
		return walker.Whole
	case slices.Contains(kernelReasons[:], b.truncated):
		return walker.Outcome(slices.Index(kernelReasons[:], b.truncated))
	}
	return walker.Outcome(crc32.ChecksumIEEE([]byte(b.truncated)))
}

// Final returns the identity that can stand for a provisional one, if it has been noted.
func (s *Service) Final(provisional uint64) (final uint64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.find(provisional)
	if final, known = s.finals[provisional]; known && !s.known.touch(final) {
		s.known.identities[final] = entry{st, s.known.round}
	}
	return final, known
}

// finalVisited is Final for a visited thread, whose program has not seen the provisional identity.
func (s *Service) finalVisited(provisional uint64) (final uint64, known bool) {
	if !IsProvisional(provisional) {
		return 0, false
	}
	final, known = s.Final(provisional)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetProvisional(provisional)
	return final, known
}

func (s *Service) forgetProvisional(identity uint64) {
	delete(s.known.provisional, identity)
	delete(s.finals, identity)
}
