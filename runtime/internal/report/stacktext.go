package report

import (
	"bytes"
	"fmt"
	"strconv"
)

type styledStack struct {
	stack *Stack
	style Style
}

// maxStackBytes is how much text a Renderer keeps before it starts afresh.
const maxStackBytes = 8 << 20

func (r *Renderer) appendStack(dst []byte, stack *Stack, style Style) []byte {
	style.Quoted = false
	if text, known := r.stacks[styledStack{stack, style}]; known {
		return append(dst, text...)
	}
	if r.stacks == nil || r.stackBytes > maxStackBytes {
		r.stacks, r.stackBytes = map[styledStack][]byte{}, 0
	}
	start := len(dst)
	dst = style.AppendStack(dst, stack)
	r.stacks[styledStack{stack, style}] = bytes.Clone(dst[start:])
	r.stackBytes += len(dst) - start + stack.Bytes()
	return dst
}

// Bytes is about how much memory a stack takes, apart from the frames that it shares.
func (s *Stack) Bytes() int { return 128 + 8*len(s.Frames) }

// AppendStack adds a newline, and then a line for each frame.
func (s Style) AppendStack(dst []byte, stack *Stack) []byte {
	margin := "        "
	switch {
	case stack.Mode == PerfMode:
		margin = "\t"
	case stack.Mode == RawMode, stack.Mode == BuildIDMode, s.Compact:
		margin = ""
	}
	dst = append(dst, '\n')
	for _, frame := range stack.Frames {
		dst = append(s.appendFrame(append(dst, margin...), frame, stack.Mode, margin), '\n')
	}
	if stack.Truncated != "" {
		dst = append(append(append(dst, margin...), stack.TruncationNote()...), '\n')
	}
	return dst
}

func (s Style) appendFrame(dst []byte, f *Frame, mode Mode, margin string) []byte {
	switch {
	case f.Kind == Interpreted && mode == PerfMode:
		dst = s.appendName(append(dst, "0 "...), f.Function)
		return fmt.Appendf(s.appendName(append(dst, " ("...), f.File), ":%d)", f.Number)
	case f.Kind == Interpreted: // It has a name in every mode, since there is no address to look up later.
		return s.appendSource(s.appendName(dst, f.Function), f.Line)
	case mode == PerfMode:
		return s.appendPerfFrame(dst, f, margin)
	case mode == RawMode:
		return strconv.AppendUint(dst, f.Address, 16)
	case mode == BuildIDMode && f.Mapping.BuildID == "":
		return AppendAddress(dst, f.Address)
	case mode == BuildIDMode:
		return fmt.Appendf(dst, "%s %#x", f.Mapping.BuildID, f.FileOffset)
	}
	for _, line := range f.Inlined {
		dst = s.appendSource(s.appendName(append(dst, "[inlined] "...), line.Function), line)
		dst = append(append(dst, '\n'), margin...)
	}
	if mode == NamesMode {
		return s.appendSource(s.appendName(dst, f.Name()), f.Line)
	}
	return s.appendSource(s.appendSymbolAndOffset(dst, f), f.Line)
}

func (s Style) appendPerfFrame(dst []byte, f *Frame, margin string) []byte {
	for _, line := range f.Inlined {
		dst = s.appendName(append(strconv.AppendUint(dst, f.Address, 16), ' '), line.Function)
		dst = append(append(dst, " (inlined)\n"...), margin...)
	}
	dst = s.appendSymbolAndOffset(append(strconv.AppendUint(dst, f.Address, 16), ' '), f)
	switch {
	case f.Kind == Kernel:
		return dst
	case f.Mapping.Path == "":
		return append(dst, " ([unknown])"...)
	}
	return append(s.appendName(append(dst, " ("...), f.Mapping.Path), ')')
}

// AppendUnnamed adds what stands for a symbol that was not found.
func AppendUnnamed(dst []byte, address uint64) []byte {
	if address == 0 {
		return append(dst, '0')
	}
	return AppendAddress(dst, address)
}

func (s Style) appendSymbolAndOffset(dst []byte, f *Frame) []byte {
	if f.Function == "" {
		return AppendUnnamed(dst, f.Address)
	}
	return strconv.AppendUint(append(s.appendName(dst, f.Function), '+'), f.Offset, 10)
}

func (s Style) appendSource(dst []byte, line Line) []byte {
	if line.File == "" {
		return dst
	}
	return strconv.AppendInt(append(s.appendName(append(dst, '@'), line.File), ':'), int64(line.Number), 10)
}
