package cfi

import "sonde/usym/elffile"

// OpenSource returns the rules that a language's runtime keeps in a file, or nil if it has no code there.
type OpenSource func(file *elffile.File) Source

// A Source is a runtime's list of a file's functions, sorted by address. It must be safe for concurrent use.
type Source interface {
	Len() int
	// Start returns the address of function i.
	Start(i int) uint64
	// Describe gives out the rules of function i in order of address, and returns where it ends.
	// If the source has no rules for it, that is its start.
	Describe(i int, out Output) (end uint64)
	// TrustsDebugFrame reports whether the file's .debug_frame may serve for code that the source leaves out.
	TrustsDebugFrame() bool
}

// Output takes the rules of one function.
type Output struct{ pass *pass }

// Add says that a rule holds from the end of the last up to an address. It reports whether more are wanted.
func (o Output) Add(rule *Rule, until uint64) bool {
	p := o.pass
	if p.budget--; p.budget < 0 {
		return false
	}
	p.rule = *rule
	return p.emit(until)
}

// A Step is a runtime's own way from a frame to its caller. The user-space walker needs it to be an unwind.Step too.
type Step interface {
	// Compact encodes a rule that has this step for the kernel's walker.
	Compact(rule *Rule) Compact
}

func (open OpenSource) open(file *elffile.File) source {
	if s := open.of(file); s != nil {
		return runtimeSource{s}
	}
	return nil
}

func (open OpenSource) trustsDebugFrame(file *elffile.File) bool {
	s := open.of(file)
	return s == nil || s.TrustsDebugFrame()
}

func (open OpenSource) of(file *elffile.File) Source {
	if open == nil {
		return nil
	}
	return open(file)
}

type runtimeSource struct{ Source }

func (s runtimeSource) count() int                     { return s.Len() }
func (s runtimeSource) start(i int) uint64             { return s.Start(i) }
func (s runtimeSource) describe(i int, p *pass) uint64 { return s.Describe(i, Output{p}) }
