package probes

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/runtime/internal/kerneltypes"
)

type kprobe struct {
	*Set
	onReturn bool
}

func (k kprobe) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if !k.Features.Has(features.Kprobes) {
		return nil, unsupported(point.Kind, "CONFIG_KPROBE_EVENTS", k.substitutes(features.Fentry, "fentry, fexit"))
	}
	if point.Name == "" {
		if !k.Unsafe {
			return nil, errors.New("a kprobe at an address needs --unsafe")
		}
		return []probe.Target{matched(point, "", "")}, nil
	}
	functions, err := k.functionsOf(point)
	if err != nil {
		return nil, err
	}
	targets := make([]probe.Target, 0, len(functions))
	for _, function := range functions {
		// A target names its module if the script does, or if a wildcard found it in one.
		if point.Group == "" && (function.module == ktypes.Core || !point.HasWildcard()) {
			function.module = ""
		}
		targets = append(targets, matched(point, function.module, function.name))
	}
	switch {
	case point.HasWildcard():
		return targets, nil
	case len(targets) > 0:
		return targets[:1], nil
	case k.TraceableFunctions == "" || !k.functionSymbols(point.Name).has(point.Group, point.Name):
		return nil, nil
	case !k.Unsafe:
		return nil, missingf("%s is not traceable, says %s; --unsafe tries it all the same", point.Name, k.TraceableFunctions)
	}
	return []probe.Target{matched(point, point.Group, point.Name)}, nil
}

// signature is empty: a script reads a kprobe's arguments as plain registers.
func (kprobe) signature(probe.Target) (probe.Signature, error) { return probe.Signature{}, nil }

func (k kprobe) declarations(target probe.Target) ([]string, error) {
	prototype := k.Types.Function(cmp.Or(target.Group, ktypes.Core), target.Name)
	if prototype == nil || k.onReturn {
		return nil, nil
	}
	var lines []string
	for i, param := range prototype.Params {
		lines = append(lines, fmt.Sprintf("%s arg%d", kerneltypes.Spell(param.Type), i))
	}
	return lines, nil
}

const notTraceable = "the kernel marks that code as not traceable"

var kprobeRefusals = map[unix.Errno]string{
	unix.EILSEQ:        "the offset is not at the start of an instruction",
	unix.EINVAL:        notTraceable,
	unix.ENOENT:        "the kernel has no such function",
	unix.EADDRNOTAVAIL: "several functions have that name; give the module, or an address from /proc/kallsyms",
}

func (k kprobe) attach(j *job) error {
	var entries, others []int
	for i, target := range j.Targets {
		if siteOf(target).fromWildcard && target.Offset == 0 && k.Features.Has(features.KprobeMulti) {
			entries = append(entries, i)
		} else {
			others = append(others, i)
		}
	}
	if err := k.attachTogether(j, entries); err != nil || len(others) == 0 {
		return err
	}
	program, err := j.load(ebpf.ProgramSpec{})
	if err != nil {
		return err
	}
	for _, i := range others {
		target := j.Targets[i]
		at := breakpoint{source: "kprobe", name: target.Name, offset: target.Address + target.Offset, onReturn: k.onReturn}
		if size := processor.Host.InstructionSize; size != 0 && at.offset%size != 0 {
			j.record(i, explain(unix.EILSEQ, kprobeRefusals)) // There the kernel gives the same error as for code that it guards.
			continue
		}
		if target.Group != "" && target.Group != ktypes.Core {
			at.name = fmt.Sprintf("%s:%s", target.Group, target.Name)
		}
		j.record(i, explain(j.openBreakpoint(i, program, at), kprobeRefusals))
	}
	return nil
}

func (k kprobe) attachTogether(j *job, indexes []int) error {
	if len(indexes) == 0 {
		return nil
	}
	program, err := j.load(ebpf.ProgramSpec{AttachType: ebpf.AttachTraceKprobeMulti})
	if err != nil {
		return err
	}
	attach := link.KprobeMulti
	if k.onReturn {
		attach = link.KretprobeMulti
	}
	// Older kernels find no module's function by name, and a name may be in several modules.
	addresses := map[kernelFunction]uintptr{}
	for symbol := range k.Symbols.All() {
		if function := (kernelFunction{symbol.Name, cmp.Or(symbol.Module, ktypes.Core)}); symbol.IsFunction() && addresses[function] == 0 {
			addresses[function] = uintptr(symbol.Address)
		}
	}
	j.together(indexes, func(indexes []int) (io.Closer, error) {
		options := link.KprobeMultiOptions{Cookies: j.cookies(indexes)}
		for _, i := range indexes {
			if target := j.Targets[i]; k.Symbols.Err() == nil {
				options.Addresses = append(options.Addresses, addresses[kernelFunction{target.Name, cmp.Or(target.Group, ktypes.Core)}])
			} else {
				options.Symbols = append(options.Symbols, target.Name)
			}
		}
		made, err := attach(program, options)
		return made, explain(err, kprobeRefusals)
	})
	return nil
}

func (j *job) isKprobe() bool {
	return j.Targets[0].Kind == probe.Kprobe || j.Targets[0].Kind == probe.Kretprobe
}

// A kprobeLink is one of a program's links, with the program's first target.
type kprobeLink struct {
	link.Link
	first *probe.Target
}

// KprobeMisses yields, for each program's first target, the hits that never reached the program.
// Kernels before 6.7 do not tell.
func (a *Attachment) KprobeMisses() iter.Seq2[probe.Target, uint64] {
	return func(yield func(probe.Target, uint64) bool) {
		var missed uint64
		for i, made := range a.kprobes {
			if missed += made.missed(); i+1 < len(a.kprobes) && a.kprobes[i+1].first == made.first {
				continue
			}
			if missed > 0 && !yield(*made.first, missed) {
				return
			}
			missed = 0
		}
	}
}

func (l kprobeLink) missed() uint64 {
	info, err := l.Info()
	switch {
	case err != nil:
	case info.KprobeMulti() != nil:
		return info.KprobeMulti().Missed
	case info.PerfEvent() != nil && info.PerfEvent().Kprobe() != nil:
		return info.PerfEvent().Kprobe().Missed
	}
	return 0
}
