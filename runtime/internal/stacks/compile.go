package stacks

import (
	"debug/elf"
	"unsafe"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes/all"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
	"sonde/usym/unwind"
)

// A compilation makes the kernel's table of one file. It touches nothing else, so it runs on any goroutine.
type compilation struct {
	// debug may be nil.
	image, debug *elffile.File
	runtime      inspection
	// infer adds rules for the code that has none.
	infer bool
}

func (c compilation) compile() walker.Table {
	var holdDebug func() *elffile.File
	if c.debug != nil {
		holdDebug = c.debug.Hold
	}
	source, owner := all.RulesAndNumber(c.image)
	rules := cfi.New(c.image, holdDebug, func(*elffile.File) cfi.Source { return source })
	rows := rules.Rows()
	// arm64's vDSO has no rules, and is too small and too busy to leave to snapshots.
	if c.infer || unwind.MostlyLacksRules(rules, rows) || c.image.Path == procfs.VDSO && c.image.Arch() == arch.ARM64 {
		rows = unwind.Infer(rules, rows)
	}
	if source != nil {
		cfi.SetRuntime(rows, cfi.RuntimeNumber(owner))
	}
	if build := c.runtime.build; build != nil {
		number := cfi.RuntimeNumber(c.runtime.runtime.number)
		for _, code := range build.Interpreter {
			rows = cfi.MarkInterpreter(rows, uint32(code.Start), uint32(code.End), number)
		}
		for _, code := range build.Reentries {
			rows = cfi.MarkInterpreter(rows, uint32(code.Start), uint32(code.End), 0)
		}
		for _, code := range build.Owned {
			rows = cfi.MarkOwned(rows, uint32(code.Start), uint32(code.End), number)
		}
	}
	// The two types of row are alike, and a copy would take megabytes for a large file.
	table := walker.Table{Rows: unsafe.Slice((*walker.Row)(unsafe.Pointer(&rows[0])), len(rows))}
	for _, segment := range c.image.Segments {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			table.CodeOffset = segment.Off
			break
		}
	}
	return table
}

func (c compilation) close() {
	c.image.Close()
	if c.debug != nil {
		c.debug.Close()
	}
}
