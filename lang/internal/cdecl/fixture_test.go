package cdecl

import (
	"os"
	"path/filepath"
	"testing"

	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// kernel is a system with a few types, or with none.
type kernel struct {
	host.System
	types map[string]*types.Type
	asked int
}

func withBTF() *kernel {
	var list *types.Type
	list = types.StructOf("struct list_head", 16, func() []types.Field {
		link := types.PointerTo(list, types.Kernel)
		return []types.Field{{Name: "next", Type: link}, {Name: "prev", Type: link, Offset: 8}}
	})
	fields := func(f ...types.Field) func() []types.Field { return func() []types.Field { return f } }
	return &kernel{types: map[string]*types.Type{
		"u8": types.Uint8, "u32": types.Uint32, "pid_t": types.Int32, "bool": types.BoolType,
		"struct list_head": list,
		"atomic_t":         types.StructOf("atomic_t", 4, fields(types.Field{Name: "counter", Type: types.Int32})),
		"struct ethhdr": types.StructOf("struct ethhdr", 5,
			fields(types.Field{Name: "a", Type: types.Uint8}, types.Field{Name: "b", Type: types.Uint32, Offset: 1})),
		"enum pid_type": types.EnumOf(&types.Enum{Name: "pid_type"}, 4, false),
		"TASK_COMM_LEN": types.EnumOf(&types.Enum{Values: []types.Enumerator{{Name: "TASK_COMM_LEN", Value: 16}}}, 4, false),
	}}
}

func (k *kernel) HasKernelTypes() bool {
	k.asked++
	return k.types != nil
}

func (k *kernel) Type(name string, _ probe.Target) *types.Type {
	k.asked++
	if name == "TASK_COMM_LEN" {
		return nil
	}
	return k.types[name]
}

func (k *kernel) Enumerator(name string, _ probe.Target) *types.Type {
	k.asked++
	if name != "TASK_COMM_LEN" {
		return nil
	}
	return k.types[name]
}

// parse reads the C of a script in the current folder. No kernel headers are found unless env names some.
func parse(t *testing.T, script string, options Options, env map[string]string) (*Declarations, diag.List) {
	t.Helper()
	file := diag.NewFile("script.bt", script)
	tree, errs := syntax.Parse(file)
	if errs != nil {
		t.Fatal(errs)
	}
	var pieces []diag.Span
	for _, item := range tree.Items {
		if _, ok := item.(*syntax.CText); ok {
			pieces = append(pieces, diag.Span{File: file, Start: item.Range().Start, End: item.Range().End})
		}
	}
	if options.System == nil {
		options.System = withBTF()
	}
	options.LookupEnv = func(name string) (string, bool) {
		if name == "BPFTRACE_KERNEL_SOURCE" && env[name] == "" {
			return os.DevNull, true
		}
		return env[name], env[name] != ""
	}
	return Parse(pieces, options)
}

func mustParse(t *testing.T, script string, options Options, env map[string]string) *Declarations {
	t.Helper()
	d, errs := parse(t, script, options, env)
	if errs != nil {
		t.Fatal(errs)
	}
	return d
}

// inFolder runs the rest of the test in a new folder that holds files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func wantMacros(t *testing.T, d *Declarations, want map[string]string) {
	t.Helper()
	for name, text := range want {
		got, ok, err := d.Macro(name)
		switch {
		case err != nil:
			got = "error: " + err.Error()
		case !ok:
			got = "undefined"
		}
		if got != text {
			t.Errorf("%s is %q, want %q", name, got, text)
		}
	}
}
