package regalloc

import (
	"container/heap"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
)

const slotBytes = 8

// assignSlots gives a slot to each spilled range. They are in order of their start.
func assignSlots(f *ir.Func, frameBytes int, spilled []*liveRange, homes []Home) Assignment {
	result := Assignment{Homes: homes, FrameBytes: f.ObjectBytes}
	// Those that have nowhere but the frame to go come first.
	for _, mayOverflow := range []bool{false, true} {
		var taken slots
		for _, l := range spilled {
			if l.mayOverflow != mayOverflow {
				continue
			}
			home := Home{Reg: asm.RFP, Spilled: true}
			switch {
			case len(taken) > 0 && taken[0].end <= l.start:
				home = homes[heap.Pop(&taken).(*liveRange).reg]
			case !mayOverflow || result.FrameBytes+slotBytes <= frameBytes:
				result.FrameBytes += slotBytes
				home.Offset = -result.FrameBytes
			default:
				home.Reg, home.Offset = homes[f.Overflow.Reg].Reg, int(f.Overflow.N)+result.OverflowBytes
				result.OverflowBytes += slotBytes
			}
			homes[l.reg] = home
			heap.Push(&taken, l)
		}
	}
	return result
}

// slots is a heap of the latest range in each slot, by its end.
type slots []*liveRange

func (s slots) Len() int           { return len(s) }
func (s slots) Less(i, j int) bool { return s[i].end < s[j].end }
func (s slots) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *slots) Push(l any)        { *s = append(*s, l.(*liveRange)) }

func (s *slots) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
