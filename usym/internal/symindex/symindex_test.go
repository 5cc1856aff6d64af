package symindex

import (
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/elffile"
)

func FuzzIndex(f *testing.F) {
	folder := fixture.Build(f, `echo 'int puts(const char *); int main() { puts(""); }' | gcc -xc - -Wl,-z,noseparate-code -o full
		objcopy --only-keep-debug full mini; xz mini; objcopy -S --add-section .gnu_debugdata=mini.xz full stripped`, "gcc", "objcopy", "xz")
	full := fixture.Open(f, folder, "full")
	f.Add(fixture.Bytes(f, folder, "full"), full.Section(".plt").Addr+20)
	f.Add(fixture.Bytes(f, folder, "stripped"), fixture.Symbol(f, full, "frame_dummy").Address+1)
	f.Fuzz(func(t *testing.T, image []byte, address uint64) {
		file, err := elffile.FromBytes("fuzz", image)
		if err != nil {
			return
		}
		x, _ := New(file, nil, Runtime{}, false)
		if match, ok := x.Find(address); ok && match.Name != "" && address-match.Start > 1<<40 && x.file.CodeSection(address) == nil {
			t.Errorf("%#x is not in %+v", address, match)
		}
	})
}
