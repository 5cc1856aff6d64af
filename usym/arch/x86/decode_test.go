package x86_test

import (
	"encoding/hex"
	"os/exec"
	"strings"
	"testing"

	"sonde/tests/need"
	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

// GMP is hand-written arithmetic for many processors.
func TestLengthsAgreeWithObjdump(t *testing.T) {
	file, err := (*elffile.View)(nil).OpenLibrary("libgmp.so.10")
	if err != nil {
		need.Skip(t, "needs libgmp")
	}
	defer file.Close()
	listing, err := exec.Command(need.Program(t, "objdump"), "-d", "--insn-width=15", file.Path).Output()
	if err != nil {
		t.Fatal(err)
	}
	lines := append(strings.Split(string(listing), "\n"),
		"\tf3 0f 1e fa\tendbr64", "\tf3 48 0f 1e c8\trdsspq", "\t66 4c 0f 38 f6 47 08\tadcx", "\tf3 49 0f 38 f6 c1\tadox",
		"\tc4 62 b3 f6 56 08\tmulx", "\tc5 f8 77\tvzeroupper", "\t62 e1 fe 28 6f 06\tvmovdqu64", "\tf2 ff 25 00 00 00 00\tbnd jmp")
	compared := 0
	for _, line := range lines {
		fields := strings.Split(line, "\t")
		if len(fields) != 3 {
			continue
		}
		code, _ := hex.DecodeString(strings.ReplaceAll(fields[1], " ", ""))
		if inst, ok := x86.Decode(code); !ok || inst.Len != len(code) {
			t.Fatalf("%s: got %v of length %d", line, inst, inst.Len)
		}
		if _, ok := x86.Decode(code[:len(code)-1]); ok {
			t.Fatalf("%s: decoded without its last byte", line)
		}
		compared++
	}
	if compared < 50_000 {
		t.Errorf("compared only %d instructions", compared)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x62\xe1\xfe\x28\x6f\x06"))
	f.Add([]byte("\xf3\x49\x0f\x38\xf6\xc1"))
	f.Fuzz(func(t *testing.T, code []byte) {
		if inst, ok := x86.Decode(code); ok && (inst.Len < 1 || inst.Len > min(len(code), x86.MaxLen)) {
			t.Errorf("length %d", inst.Len)
		}
	})
}
