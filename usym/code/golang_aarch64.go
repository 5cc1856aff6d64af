package code

func (s arm64Set) pastStackCheck(g *Go, start uint64) uint64 {
	const maxCheck = 48
	entry := start
	text, _ := g.file.ReadAddress(start, maxCheck)
	for in := range s.decode(text, start) {
		switch {
		case in.op == opBranch && g.startsOver(in.target, start):
			entry = in.next
		case in.direct, in.op == opCall, in.op.leaves(), in.growsStack, in.switchesStack:
			return entry
		}
	}
	return entry
}
