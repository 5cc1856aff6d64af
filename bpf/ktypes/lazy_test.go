package ktypes

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf/btf"
)

// outline writes a type down to the named structs and unions that it uses.
func outline(t btf.Type, top bool) string {
	text := fmt.Sprintf("%T %s", t, t.TypeName())
	if size, err := btf.Sizeof(t); err == nil {
		text += fmt.Sprint(" size ", size)
	}
	switch t := t.(type) {
	case *btf.Int:
		text += t.Encoding.String()
	case *btf.Enum:
		text += fmt.Sprint(t.Signed, t.Values)
	case *btf.Pointer:
		text += outline(t.Target, false)
	case *btf.Array:
		text += outline(t.Type, false)
	case *btf.Func:
		text += outline(t.Type, false)
	case *btf.FuncProto:
		text += outline(t.Return, false)
		for _, param := range t.Params {
			text += param.Name + outline(param.Type, false)
		}
	case *btf.Struct, *btf.Union:
		for _, member := range members(t) {
			if top || t.TypeName() == "" {
				text += fmt.Sprint("\n", member.Name, member.Offset, member.BitfieldSize, outline(member.Type, false))
			}
		}
	default:
		if underlying := btf.UnderlyingType(t); underlying != t {
			text += outline(underlying, false)
		}
	}
	return text
}

func TestLazyReaderAgreesWithTheLibrary(t *testing.T) {
	reference, kernel := must(btf.LoadKernelSpec()), New("")
	var want []btf.Type
	for candidate, err := range reference.All() {
		switch must(candidate, err).(type) {
		case *btf.Struct, *btf.Union, *btf.Enum:
			want = append(want, candidate)
		}
	}
	compared := 0
	for got, err := range must(kernel.Spec()).All() {
		if a, b := outline(must(got, err), true), outline(want[compared], true); a != b {
			t.Fatalf("read\n%s\nwant\n%s", a, b)
		}
		compared++
	}
	if compared != len(want) {
		t.Errorf("read %d types of %d", compared, len(want))
	}
	for i := range 3 * searchesBeforeIndex {
		if name := want[i].TypeName(); name != "" {
			if a, b := len(must(must(kernel.Spec()).AnyTypesByName(name))), len(must(reference.AnyTypesByName(name))); a != b {
				t.Errorf("%d types are called %s, want %d", a, name, b)
			}
		}
	}
	got := outline(must(First[*btf.Func](must(kernel.Spec()), "vfs_read")), true)
	if want := outline(must(First[*btf.Func](reference, "vfs_read")), true); got != want {
		t.Errorf("read %s, want %s", got, want)
	}
}
