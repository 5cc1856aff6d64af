package routines

import (
	"encoding/binary"
	"math/bits"
)

const digestChunkBytes = 128

// DigestOf returns what Digest does in the kernel: see digest.h.
func DigestOf(key []byte, secret [2]uint64) (sum uint64) {
	for offset := 0; offset < len(key); offset += digestChunkBytes {
		var chunk [digestChunkBytes]byte
		if copy(chunk[:], key[offset:]); chunk == [digestChunkBytes]byte{} {
			continue
		}
		s := sip{secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d, secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573}
		for at := 0; at < len(chunk); at += 8 {
			s.absorb(binary.NativeEndian.Uint64(chunk[at:]))
		}
		s.absorb(uint64(offset))
		s.v2 ^= 0xff
		for range 3 {
			s.round()
		}
		sum += s.v0 ^ s.v1 ^ s.v2 ^ s.v3
	}
	return sum
}

type sip struct{ v0, v1, v2, v3 uint64 }

func (s *sip) round() {
	s.v0 += s.v1
	s.v1, s.v0 = bits.RotateLeft64(s.v1, 13)^s.v0, bits.RotateLeft64(s.v0, 32)
	s.v2 += s.v3
	s.v3 = bits.RotateLeft64(s.v3, 16) ^ s.v2
	s.v0 += s.v3
	s.v3 = bits.RotateLeft64(s.v3, 21) ^ s.v0
	s.v2 += s.v1
	s.v1, s.v2 = bits.RotateLeft64(s.v1, 17)^s.v2, bits.RotateLeft64(s.v2, 32)
}

func (s *sip) absorb(word uint64) {
	s.v3 ^= word
	s.round()
	s.v0 ^= word
}
