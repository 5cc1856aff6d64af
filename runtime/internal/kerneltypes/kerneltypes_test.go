package kerneltypes

import (
	"testing"

	"github.com/cilium/ebpf/btf"

	"sonde/bpf/ktypes"
	"sonde/lang/types"
)

func TestKernelStructs(t *testing.T) {
	kernel := New(ktypes.New(""))
	task := kernel.Lookup("struct task_struct", "")
	field := func(of *types.Type, name string) types.Field {
		t.Helper()
		found, ok := of.Field(name)
		if !ok {
			t.Fatalf("%s has no %s", of, name)
		}
		return found
	}
	for name, want := range map[string]string{"pid": "int32", "comm": "string[16]", "parent": "struct task_struct *", "tasks": "struct list_head"} {
		if got := field(task, name).Type.String(); got != want {
			t.Errorf("task_struct.%s is %s, want %s", name, got, want)
		}
	}
	// An IPv4 header starts with its length and its version, four bits each.
	if got := field(kernel.Lookup("struct iphdr", ""), "version"); got.Offset != 0 || got.BitOffset != 4 || got.Bits != 4 {
		t.Errorf("iphdr.version is %+v", got)
	}
	if got := kernel.Enumerator("PIDTYPE_PID", ""); got != kernel.Lookup("enum pid_type", "") || got == nil {
		t.Errorf("PIDTYPE_PID is in %v", got)
	}
	for _, name := range []string{"task_struct", "union task_struct", "struct nothing"} {
		if got := kernel.Lookup(name, ""); got != nil {
			t.Errorf("%s is %s, want none", name, got)
		}
	}
	if got := kernel.Parse("const struct timespec64 *const *").String(); got != "struct timespec64 * *" {
		t.Errorf("parsed as %s", got)
	}
}

func TestParseNeedsNoBTFForCommonTypes(t *testing.T) {
	none := &Types{} // Any use of BTF would panic.
	for text, want := range map[string]string{
		"unsigned long": "uint64", "unsigned": "uint32", "const char *": "int8 *", "__u16": "uint16",
		"long long": "int64", "unsigned short int": "uint16", "void __user *": "void *",
	} {
		if got := none.Parse(text).String(); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestDeclare(t *testing.T) {
	char := &btf.Int{Name: "char", Size: 1}
	text := &btf.Pointer{Target: &btf.Const{Type: char}}
	for want, kind := range map[string]btf.Type{
		"const char *const *x":         &btf.Pointer{Target: &btf.Const{Type: text}},
		"const char *x[3]":             &btf.Array{Type: text, Nelems: 3},
		"char (*x)[3]":                 &btf.Pointer{Target: &btf.Array{Type: char, Nelems: 3}},
		"void (*x)(void)":              &btf.Pointer{Target: &btf.FuncProto{Return: &btf.Void{}}},
		"char (*x)(const char *, ...)": &btf.Pointer{Target: &btf.FuncProto{Return: char, Params: []btf.FuncParam{{Type: text}, {Type: &btf.Void{}}}}},
		"union {\n\tchar a: 2;\n} x":   &btf.Union{Members: []btf.Member{{Name: "a", Type: char, BitfieldSize: 2}}},
	} {
		if got := declare(kind, "x", ""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
