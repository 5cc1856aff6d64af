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
	onEntry, onReturn := probes.Needs{Offsets: map[int]bool{}}, probes.Needs{Offsets: map[int]bool{}}
	for _, p := range program.Probes {
		if len(p.Targets) == 0 || probes.BinaryOf(p.Targets[0]) == nil {
			continue
		}
		lists = append(lists, &p.Targets, &p.Entries)
		use := codegen.RegistersUsed(p)
		note := func(needs *probes.Needs) {
			for _, offset := range use.Offsets {
				needs.Offsets[offset] = true
			}
			needs.All, needs.Stack = needs.All || use.All, needs.Stack || use.Stack
		}
		if p.Kind == probe.Uretprobe {
			note(&onReturn)
		}
		if p.Kind != probe.Uretprobe || p.Entries != nil {
			note(&onEntry)
		}
	}
	c.probes.MoveToEmulated(lists, onEntry, onReturn)
}
