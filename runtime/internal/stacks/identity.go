package stacks

// The program of a threads probe waits while its stacks are walked. So it is given their final
// identities, which are equal to those of the same stacks in any other probe.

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

// identify makes a visited thread's stack, which has just been stored, known by its final identity.
func (s *Service) identify(b *builder) {
	header, k := b.identified, s.known
	identity := s.walker.Identity(header, b.names[:b.depth()], outcomeOf(b))
	if !k.touch(identity) {
		k.identities[identity] = entry{k.provisional[header.Identity], k.round}
	}
	delete(k.provisional, header.Identity)
	s.visits.final[header.Identity] = identity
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

// finalVisited gives the identity that stands for a visited thread's provisional one.
func (s *Service) finalVisited(provisional uint64) (uint64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	final, known := s.visits.final[provisional]
	delete(s.visits.final, provisional)
	return final, known
}
