package probes

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/runtime/internal/kerneltypes"
)

// fentry attaches through a trampoline, to a kernel function or a BPF program.
type fentry struct {
	*Set
	onReturn bool
}

// bpfModule stands where a module's name would, for the functions of loaded BPF programs.
const bpfModule = "bpf"

// maxTrampolineArguments is the kernel's MAX_BPF_FUNC_ARGS.
const maxTrampolineArguments = 12

func (f fentry) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if !f.Features.Has(features.Fentry) {
		return nil, unsupported(point.Kind, "CONFIG_DEBUG_INFO_BTF and CONFIG_FUNCTION_TRACER, or it refuses them", f.substitutes(features.Kprobes, "kprobe, kretprobe"))
	}
	if point.Group == bpfModule {
		return expandPrograms(point)
	}
	functions, err := f.functionsOf(point)
	if err != nil {
		return nil, err
	}
	targets := make([]probe.Target, 0, len(functions))
	for _, function := range functions {
		prototype := f.Types.Function(function.module, function.name)
		switch {
		case prototype == nil:
		case fitsTrampoline(prototype) && !f.isShadowed(function) && (function.name != nestingFunction || !f.trampolinesRecurse()):
			targets = append(targets, matched(point, function.module, function.name))
		case !point.HasWildcard():
			return nil, missingf("%s cannot probe %s; use a kprobe instead", point.Kind, function.name)
		}
	}
	slices.SortStableFunc(targets, func(a, b probe.Target) int { return strings.Compare(a.Group, b.Group) })
	return targets, nil
}

// isShadowed reports whether a module's function has the name of one in the kernel itself.
// A program is loaded for a name alone, and would be attached to that one.
func (f fentry) isShadowed(function kernelFunction) bool {
	return function.module != ktypes.Core && f.Types.Function(ktypes.Core, function.name) != nil
}

func fitsTrampoline(prototype *btf.FuncProto) bool {
	variadic := slices.ContainsFunc(prototype.Params, func(p btf.FuncParam) bool { return kerneltypes.IsVoid(p.Type) })
	return !variadic && len(prototype.Params) <= maxTrampolineArguments
}

// expandPrograms matches the functions of the loaded programs that have BTF.
func expandPrograms(point probe.AttachPoint) ([]probe.Target, error) {
	if !features.Capable(unix.CAP_SYS_ADMIN) {
		return nil, errors.New("finding other BPF programs needs CAP_SYS_ADMIN")
	}
	var targets []probe.Target
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		if point.ProgramID != 0 && point.ProgramID != uint32(id) {
			continue
		}
		for _, function := range programFunctions(id) {
			if probe.Match(point.Name, function.Func.Name) {
				target := matched(point, bpfModule, function.Func.Name)
				target.ProgramID = uint32(id)
				targets = append(targets, target)
			}
		}
	}
	return targets, nil
}

// programFunctions returns none for a program that has gone, or that has no BTF.
func programFunctions(id ebpf.ProgramID) btf.FuncOffsets {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return nil
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return nil
	}
	functions, _ := info.FuncInfos()
	return functions
}

func (f fentry) prototype(target probe.Target) (*btf.FuncProto, error) {
	if target.Group == bpfModule {
		return &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}}, nil
	}
	if prototype := f.Types.Function(target.Group, target.Name); prototype != nil {
		return prototype, nil
	}
	return nil, fmt.Errorf("the kernel's BTF does not describe %s", target.Name)
}

func (f fentry) signature(target probe.Target) (probe.Signature, error) {
	prototype, err := f.prototype(target)
	if err != nil {
		return probe.Signature{}, err
	}
	params := prototype.Params
	returns := f.onReturn && !kerneltypes.IsVoid(prototype.Return)
	if target.Group == bpfModule {
		return probe.Signature{}, errors.New("the arguments of a BPF program are not available")
	}
	if returns {
		params = append(slices.Clip(params), btf.FuncParam{Name: "retval", Type: prototype.Return})
	}
	args := f.slots(params, types.Tracked)
	if returns {
		return probe.Signature{Args: args[:len(args)-1], Result: &args[len(args)-1]}, nil
	}
	return probe.Signature{Args: args}, nil
}

// slots lays parameters out as trampolines and raw tracepoints do: in 8-byte slots, of which
// a struct may take two. A pointer to a struct points into structSpace.
func (s *Set) slots(params []btf.FuncParam, structSpace types.Space) []probe.Arg {
	var args []probe.Arg
	offset := 0
	for _, param := range params {
		t := s.Types.Convert(param.Type)
		if t.Kind == types.Pointer && t.Elem.Kind == types.Struct && t.Space != types.User {
			t = t.In(structSpace)
		}
		args = append(args, probe.Arg{Name: param.Name, Type: t, Location: probe.Location{Storage: probe.InSlot, Offset: int64(offset)}})
		offset += (t.Size + 7) &^ 7
	}
	return args
}

func (f fentry) declarations(target probe.Target) ([]string, error) {
	prototype, err := f.prototype(target)
	if err != nil {
		return nil, err
	}
	lines := declareAll(prototype.Params)
	if !kerneltypes.IsVoid(prototype.Return) {
		lines = append(lines, kerneltypes.Spell(prototype.Return)+" retval")
	}
	return lines, nil
}

func declareAll(params []btf.FuncParam) []string {
	var lines []string
	for _, param := range params {
		lines = append(lines, kerneltypes.Spell(param.Type)+" "+param.Name)
	}
	return lines
}

func (f fentry) attach(j *job) error {
	if f.onReturn {
		return j.trace(ebpf.AttachTraceFExit)
	}
	return j.trace(ebpf.AttachTraceFEntry)
}

// trace loads the program for each target, since the verifier checks it against the target's types.
func (j *job) trace(how ebpf.AttachType) error {
	for i, target := range j.Targets {
		shape := ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: how, AttachTo: target.Name}
		if target.Group == bpfModule {
			traced, err := ebpf.NewProgramFromID(ebpf.ProgramID(target.ProgramID))
			if err != nil {
				j.record(i, err)
				continue
			}
			defer traced.Close()
			shape.AttachTarget = traced
		}
		program, err := j.load(shape)
		if err != nil && !siteOf(target).fromWildcard {
			return err
		}
		if err == nil {
			options := link.TracingOptions{Program: program, AttachType: shape.AttachType}
			if j.Cookies {
				options.Cookie = uint64(i)
			}
			err = explain(j.keep(link.AttachTracing(options)), map[unix.Errno]string{unix.EBUSY: notTraceable})
		}
		j.record(i, err)
	}
	return nil
}
