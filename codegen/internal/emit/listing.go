package emit

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"
)

// A jump's offset has 16 bits, and the kernel makes code several times longer when it inlines
// helpers. So a long function is cut into segments, with a branch island between each two: a run of
// plain jumps, which the code around it skips. A jump that would pass more than one island goes
// to its place in the nearest, and on from there.
const segmentLines = 3000

// A label names a place in a listing. The first ones are the indexes of the blocks.
type label int

const nowhere label = -1

var unconditional = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}

type line struct {
	marks       []label
	instruction asm.Instruction
	target      label
	source      fmt.Stringer
}

// A listing is code whose jumps still go to labels.
type listing struct {
	lines  []line
	labels int
	// marks are for the next line.
	marks []label
}

func (l *listing) newLabel() label {
	l.labels++
	return label(l.labels - 1)
}

func (l *listing) mark(here label) { l.marks = append(l.marks, here) }

func (l *listing) add(next line) {
	next.marks, l.marks = append(next.marks, l.marks...), nil
	l.lines = append(l.lines, next)
}

// places returns the position of each label, given the size of each line.
func (l *listing) places(size func(line) int) []int {
	places := make([]int, l.labels)
	position := 0
	for _, line := range l.lines {
		for _, mark := range line.marks {
			places[mark] = position
		}
		position += size(line)
	}
	return places
}

func slots(l line) int { return int(l.instruction.Size() / asm.InstructionSize) }

// resolve returns the instructions with their offsets and sources.
func (l *listing) resolve() asm.Instructions {
	if len(l.lines) > segmentLines {
		l.addIslands()
	}
	places := l.places(slots)
	instructions := make(asm.Instructions, len(l.lines))
	position := 0
	var source fmt.Stringer
	for i, line := range l.lines {
		position += slots(line)
		if line.target != nowhere {
			line.instruction.Offset = int16(places[line.target] - position)
		}
		if line.source != source && line.source != nil {
			source, line.instruction = line.source, line.instruction.WithSource(line.source)
		}
		instructions[i] = line.instruction
	}
	return instructions
}

func (l *listing) addIslands() {
	places := l.places(func(line) int { return 1 })
	segments := slices.Collect(slices.Chunk(l.lines, segmentLines))
	// Island i lies before segment i.
	islands := make([][]line, len(segments))
	stops := map[[2]int]label{}
	var route func(from int, target label) label
	route = func(from int, target label) label {
		to := places[target] / segmentLines
		island, next := from+1, from+1
		switch {
		case to < from-1:
			island, next = from, from-1
		case to <= from+1:
			return target
		}
		stop, found := stops[[2]int{island, int(target)}]
		if !found {
			stop = l.newLabel()
			stops[[2]int{island, int(target)}] = stop
			onward := route(next, target)
			islands[island] = append(islands[island], line{marks: []label{stop}, instruction: unconditional, target: onward})
		}
		return stop
	}
	for from, lines := range segments {
		for i := range lines {
			if lines[i].target != nowhere {
				lines[i].target = route(from, lines[i].target)
			}
		}
	}
	l.lines = nil
	for i, lines := range segments {
		l.addIsland(islands[i])
		for _, line := range lines {
			l.add(line)
		}
	}
}

func (l *listing) addIsland(island []line) {
	if len(island) == 0 {
		return
	}
	// The verifier would refuse a jump that nothing runs into.
	if last := l.lines[len(l.lines)-1].instruction.OpCode; last != unconditional.OpCode && last != asm.Return().OpCode {
		past := l.newLabel()
		l.add(line{instruction: unconditional, target: past})
		defer l.mark(past)
	}
	l.lines = append(l.lines, island...)
}
