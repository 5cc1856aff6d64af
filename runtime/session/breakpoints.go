package session

import (
	"sonde/codegen"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
)

// moveBreakpoints puts a program's uprobes on cheaper instructions, as far as the registers that it reads allow.
func (c *compiler) moveBreakpoints(program *checked.Program) {
	var lists []*[]probe.Target
	onEntry, onReturn := probe.RegisterUse{Offsets: map[int]bool{}}, probe.RegisterUse{Offsets: map[int]bool{}}
	// A return may come to share its instruction with the entry, and the kernel runs the probes of a later unit first.
	onReturn.All = c.options.Interactive
	for _, p := range program.Probes {
		if len(p.Targets) == 0 || probes.BinaryOf(p.Targets[0]) == nil {
			continue
		}
		lists = append(lists, &p.Targets, &p.Entries)
		if p.Kind == probe.Uretprobe {
			codegen.NoteRegisters(p, &onReturn, &onEntry)
		} else {
			codegen.NoteRegisters(p, &onEntry, &onEntry)
		}
	}
	c.probes.MoveToEmulated(lists, onEntry, onReturn)
}
