package probes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sonde/bpf/ktypes"
	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/usdt"
)

// staticProbe is a USDT. Each of its sites is a uprobe on a no-op. The kernel raises its
// semaphore while the uprobe is set, so that too is undone however sonde ends.
type staticProbe struct{ uprobe }

func (u staticProbe) expand(point probe.AttachPoint) ([]probe.Target, error) {
	return u.expandInFiles(point, func(binary *Binary, point probe.AttachPoint) ([]probe.Target, error) {
		notes, err := usdt.Sites(binary.File)
		if err != nil {
			return nil, err
		}
		var targets []probe.Target
		for _, note := range notes {
			if !probe.Match(cmp.Or(point.Group, "*"), note.Provider) || !probe.Match(point.Name, note.Name) {
				continue
			}
			// The linker leaves the notes of code that it has dropped.
			if target, err := placed(binary, point, note.Name, note.Address); err == nil {
				detail := siteOf(target)
				detail.note = note
				target.Group, target.Detail = note.Provider, detail
				targets = append(targets, target)
			}
		}
		slices.SortStableFunc(targets, func(a, b probe.Target) int {
			return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Name, b.Name))
		})
		for i := 1; i < len(targets); i++ { // The sites of one probe count once.
			targets[i].Breakpoint.Extra = targets[i].Group == targets[i-1].Group && targets[i].Name == targets[i-1].Name
		}
		return targets, nil
	})
}

var usdtStorage = map[usdt.Storage]probe.Storage{usdt.InRegister: probe.InRegister, usdt.InMemory: probe.InMemory, usdt.Immediate: probe.Immediate}

func (u staticProbe) signature(target probe.Target) (probe.Signature, error) {
	var signature probe.Signature
	for i, argument := range siteOf(target).note.Arguments(BinaryOf(target).Debug) {
		arg := probe.Arg{
			Name: fmt.Sprint("arg", i), Type: types.Integer(argument.Size, argument.Signed).In(types.User), Err: argument.Err,
			Location: probe.Location{
				Storage: usdtStorage[argument.Storage], Offset: argument.Offset,
				Register: argument.Register, Index: argument.Index, Scale: argument.Scale,
			},
		}
		if argument.ThreadLocal && arg.Err == nil {
			if offset, err := u.Types.Offset("task_struct", ktypes.ThreadPointer); err != nil {
				arg.Err = fmt.Errorf("%s is thread-local, so it needs the kernel's types: %w", arg.Name, err)
			} else {
				arg.BaseInTask = int(offset)
			}
		}
		signature.Args = append(signature.Args, arg)
	}
	return signature, nil
}

func (u staticProbe) declarations(target probe.Target) ([]string, error) {
	signature, err := u.signature(target)
	var lines []string
	for _, arg := range signature.Args {
		lines = append(lines, fmt.Sprint(arg.Type, " ", arg.Name))
	}
	return lines, err
}
