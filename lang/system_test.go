package lang_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"sonde/lang/host"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// smallSystem is a kernel with a few types and probes, so that the checker is tested without root.
type smallSystem struct{}

var kernelTypes = func() map[string]*types.Type {
	all := map[string]*types.Type{"u32": types.Uint32}
	define := func(name string, size int, fields func() []types.Field) {
		all[name] = types.StructOf(name, size, fields)
	}
	pointer := func(name string) *types.Type { return types.PointerTo(all[name], types.AnySpace) }
	all["enum color"] = types.EnumOf(&types.Enum{Name: "color", Values: []types.Enumerator{{Name: "RED", Value: 1}, {Name: "BLUE", Value: 7}}}, 4, false)
	define("struct path", 16, func() []types.Field { return []types.Field{{Name: "dentry", Type: pointer("struct path"), Offset: 8}} })
	define("struct file", 32, func() []types.Field {
		return []types.Field{{Name: "owner", Type: pointer("struct file")}, {Name: "f_path", Type: all["struct path"], Offset: 16}}
	})
	define("struct task_struct", 64, func() []types.Field {
		nameless := types.StructOf("union ", 4, func() []types.Field { return []types.Field{{Name: "pid", Type: types.Int32}} })
		return []types.Field{
			{Type: nameless, Offset: 4},
			{Name: "real_parent", Type: pointer("struct task_struct"), Offset: 8},
			{Name: "group_leader", Type: pointer("struct task_struct"), Offset: 16},
			{Name: "comm", Type: types.StringOf(16), Offset: 24},
			{Name: "counts", Type: types.ArrayOf(types.Uint16, 4), Offset: 40},
			{Name: "mode", Type: types.Uint32, Offset: 48, BitOffset: 6, Bits: 3},
			{Name: "tgid", Type: types.Int32, Offset: 56},
			{Name: "name", Type: types.StringOf(0), Offset: 64},
		}
	})
	return all
}()

var signatures = map[string]probe.Signature{
	"vfs_read":  {Args: []probe.Arg{{Name: "count", Type: types.Uint64, Location: probe.Location{Offset: 16}}}},
	"vfs_readv": {Args: []probe.Arg{{Name: "count", Type: types.Uint64, Location: probe.Location{Offset: 16}}}},
	"vfs_write": {Args: []probe.Arg{{Name: "count", Type: types.Int32, Location: probe.Location{Offset: 24}}}},
	"vfs_open": {
		Args:   []probe.Arg{{Name: "file", Type: types.PointerTo(kernelTypes["struct file"], types.AnySpace), Location: probe.Location{Storage: probe.InSlot}}},
		Result: &probe.Arg{Type: types.Int32, Location: probe.Location{Storage: probe.InSlot, Offset: 8}},
	},
}

func (smallSystem) Expand(ap probe.AttachPoint) (targets []probe.Target, _ error) {
	for i, name := range []string{"vfs_open", "vfs_read", "vfs_readv", "vfs_write"} {
		if target := (probe.Target{AttachPoint: ap}); probe.Match(ap.Name, name) {
			target.Name, target.Address = name, uint64(0x1000*(i+1))
			targets = append(targets, target)
		}
	}
	return targets, nil
}

func (smallSystem) Signature(target probe.Target) (probe.Signature, error) {
	if target.Kind == probe.Uprobe {
		return probe.Signature{}, errors.New("no DWARF")
	}
	return signatures[target.Name], nil
}

func (smallSystem) Type(name string, _ probe.Target) *types.Type { return kernelTypes[name] }

func (smallSystem) Enumerator(name string, _ probe.Target) *types.Type {
	if name == "RED" || name == "BLUE" {
		return kernelTypes["enum color"]
	}
	return nil
}

func (smallSystem) HasKernelTypes() bool                 { return true }
func (smallSystem) HasKernelFunction(name string) bool   { return strings.HasPrefix(name, "vfs_") }
func (smallSystem) HasFeature(name string) (bool, error) { return name == "loop", nil }

func (smallSystem) KfuncAllowed(string, probe.Kind) bool { return false }
func (smallSystem) CPUs() int                            { return 4 }
func (smallSystem) CgroupID(path string) (uint64, error) {
	return 0, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
}
func (smallSystem) PerCPUVariable(name string) *types.Type { return kernelTypes["struct "+name] }

func (s smallSystem) KernelSymbol(name string) (uint64, error) {
	if !s.HasKernelFunction(name) && s.PerCPUVariable(name) == nil {
		return 0, fs.ErrNotExist
	}
	return 0xffffffff81000000, nil
}

func (smallSystem) UserSymbol(string, probe.Target) (host.Symbol, error) {
	return host.Symbol{Address: probe.Term{Op: probe.NearProbe, N: 0x9000}, Size: 4}, nil
}

func (smallSystem) Locals(probe.Target) (probe.Signature, error) {
	return probe.Signature{}, errors.New("no DWARF")
}

func (s smallSystem) Results(target probe.Target) (probe.Signature, error) { return s.Locals(target) }

func (smallSystem) Whereabouts(string, probe.Target) string { return "" }

func (smallSystem) Global(string, probe.Target) (host.Global, error) {
	return host.Global{}, errors.New("no DWARF")
}

func (smallSystem) Entries(probe.Target) ([]probe.Target, error) { return nil, errors.New("no DWARF") }
