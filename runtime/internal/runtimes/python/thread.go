package python

// This file follows the chain of frames of a thread that is not running, in its process's
// memory. step.h does so for the current thread, and explains groups and anchors. It is not emulated
// here, since it searches at most 2,000 threads, and anew for each.

import "encoding/binary"

// What every version has in common.
const (
	objectType, objectLength, typeBasicSize       = 8, 16, 32
	bytesData, stringState                        = 32, 32
	stringCompact, stringASCII                    = 0x20, 0x40
	threadPrevious, threadNext, threadInterpreter = 0, 8, 16
	ownedByGenerator, ownedByC                    = 1, 3
	frameExecuting                                = 0
	referenceTags                                 = 3
)

// The process may have anything in its memory, so every list and text has a bound.
const (
	maxStates     = 1 << 14
	maxLinks      = 1 << 12
	maxTextBytes  = 1 << 12
	maxTableBytes = 1 << 16
)

// A Frame is one call of a Python function.
type Frame struct {
	Code        *Code
	Instruction int
	// Anchor is an address within the native frame that runs it.
	Anchor uint64
}

// A Process is an interpreter as one process has loaded it.
type Process struct {
	*Interpreter
	// Bias is the address of the interpreter's code less its offset in the file.
	Bias uint64
	// states are guesses by thread pointer, which save each thread a search of the whole list.
	states map[uint64]uint64
}

// Frames returns the frames that a traceback of a thread would show, innermost first, and whether
// it could follow the chain to its end or to the limit.
func (p *Process) Frames(read func(address uint64, buffer []byte) bool, threadPointer uint64, limit int) (frames []Frame, whole bool) {
	r := reader{read, &p.Layout}
	frame, cframe := r.top(p.findState(r, threadPointer))
	codes := map[uint64]*codeObject{}
	for links := 0; frame != 0 && len(frames) <= limit; {
		anchor, first, nextGroup := cframe, len(frames), uint64(0)
		if cframe = r.word(anchor + uint64(p.CFramePrevious)); p.ThreadFrame == 0 {
			frame, nextGroup = r.word(anchor+uint64(p.CFrameFrame)), r.word(cframe+uint64(p.CFrameFrame))
		}
		// A group must be read to its end, where newer versions have its anchor.
		for last := false; !last && frame != 0; links++ {
			link, ok := r.link(frame)
			if !ok || links == maxLinks {
				return frames[:first], false
			}
			if link.owner >= ownedByC && p.ThreadCFrame == 0 {
				anchor = frame
			}
			if frame, last = link.previous, link.endsGroup || link.previous == nextGroup; link.owner >= ownedByC || len(frames) > limit {
				continue
			}
			if codes[link.code] == nil {
				if codes[link.code], ok = r.code(link.code); !ok {
					return frames[:first], false
				}
			}
			if code := codes[link.code]; link.owner == ownedByGenerator || link.instruction >= code.firstTraceable {
				frames = append(frames, Frame{Code: &code.Code, Instruction: link.instruction})
			}
		}
		for i := first; i < len(frames); i++ {
			frames[i].Anchor = anchor
		}
	}
	return frames, true
}

// threadRecordBytes is more than a C library keeps of a thread, and less than the least stack.
const threadRecordBytes = 4096

// findState returns the thread's state, or 0 if it has none with frames. A thread's id is pthread_self(),
// which is at its thread pointer or just below, whatever the C library.
func (p *Process) findState(r reader, threadPointer uint64) uint64 {
	fits := func(state uint64) bool {
		frame, _ := r.top(state)
		return frame != 0 && threadPointer-r.word(state+uint64(p.ThreadID)) < threadRecordBytes
	}
	// The remains of a state are not in the list. The first in the list is soon found anyway.
	if guess := p.states[threadPointer]; fits(guess) && r.word(r.word(guess+threadPrevious)+threadNext) == guess {
		return guess
	}
	p.states = map[uint64]uint64{}
	var found uint64
	for _, state := range p.threads(r) {
		if id := r.word(state + uint64(p.ThreadID)); p.states[id] == 0 {
			p.states[id] = state
		}
		if found == 0 && fits(state) {
			found = state
		}
	}
	return found
}

// threads returns the states of the threads of all interpreters.
func (p *Process) threads(r reader) (states []uint64) {
	steps := 0
	runtime := p.Bias + p.Runtime
	if p.Runtime&1 != 0 {
		runtime = r.word(runtime - 1)
	}
	for interpreter := r.word(runtime + p.RuntimeInterpreters); interpreter != 0 && steps < maxStates; steps++ {
		for state := r.word(interpreter + uint64(p.InterpreterThreads)); state != 0 && steps < maxStates; steps++ {
			states, state = append(states, state), r.word(state+threadNext)
		}
		interpreter = r.word(interpreter + uint64(p.InterpreterNext))
	}
	return states
}

// A reader decodes one version's structures.
type reader struct {
	Read func(address uint64, buffer []byte) bool
	*Layout
}

// word gives zero for what cannot be read.
func (r reader) word(address uint64) uint64 {
	var word [8]byte
	if !r.Read(address, word[:]) {
		return 0
	}
	return binary.NativeEndian.Uint64(word[:])
}

// top returns a state's innermost frame and, before 3.13, its anchor.
func (r reader) top(state uint64) (frame, cframe uint64) {
	if state == 0 {
		return 0, 0
	}
	if r.ThreadCFrame != 0 {
		cframe = r.word(state + uint64(r.ThreadCFrame))
	}
	if r.ThreadFrame != 0 {
		return r.word(state + uint64(r.ThreadFrame)), cframe
	}
	return r.word(cframe + uint64(r.CFrameFrame)), cframe
}

// An object is the start of a structure.
type object []byte

func (o object) word(offset uint8) uint64 { return binary.NativeEndian.Uint64(o[offset:]) }

func (o object) int(offset uint8) int32 { return int32(binary.NativeEndian.Uint32(o[offset:])) }

// A link is a frame as the chain has it.
type link struct {
	previous, code uint64
	instruction    int
	owner          uint8
	endsGroup      bool
}

func (r reader) link(address uint64) (l link, ok bool) {
	frame := make(object, r.FrameSize)
	if !r.Read(address, frame) {
		return l, false
	}
	l = link{previous: frame.word(r.FramePrevious), code: frame.word(r.FrameCode) &^ referenceTags}
	instruction := frame.int(r.FrameInstruction)
	if r.FrameOwner == 0 { // 3.10 has an index where later versions have a pointer.
		onlyLinkedIn := frame.int(r.FrameValues) > 0 && frame.int(r.FrameTracedLine) == 0 && frame[r.FrameState] == frameExecuting
		l.instruction, l.owner, l.endsGroup = int(instruction), ownedByGenerator, !onlyLinkedIn
		return l, true
	}
	l.instruction, l.owner = int(instruction-int32(l.code)-int32(r.CodeSize))>>1, frame[r.FrameOwner]
	l.endsGroup = l.owner >= ownedByC
	return l, true
}

type codeObject struct {
	Code
	firstTraceable int
}

func (r reader) code(address uint64) (*codeObject, bool) {
	code := make(object, r.CodeSize)
	if !r.Read(address, code) || r.word(code.word(objectType)+typeBasicSize) != uint64(r.CodeSize) {
		return nil, false
	}
	lines := code.word(r.CodeLines)
	return &codeObject{Code{
		Name: r.text(code.word(r.CodeName)), File: r.text(code.word(r.CodeFile)),
		Minor: r.Minor, FirstLine: int(code.int(r.CodeFirstLine)),
		Lines: r.bytes(lines+bytesData, min(r.word(lines+objectLength), maxTableBytes)),
	}, int(code.int(r.CodeFirstTraceable))}, true
}

func (r reader) text(address uint64) string {
	state := r.word(address + stringState)
	if state&stringCompact == 0 {
		return ""
	}
	width, header := state>>2&7, r.UnicodeSize
	if state&stringASCII != 0 {
		header = r.ASCIISize
	}
	return Text(r.bytes(address+uint64(header), min(r.word(address+objectLength)*width, maxTextBytes)), int(min(width, 4)))
}

func (r reader) bytes(address, size uint64) []byte {
	data := make([]byte, size)
	if !r.Read(address, data) {
		return nil
	}
	return data
}
