package pclntab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"reflect"
	"runtime"
	"testing"

	"sonde/usym/elffile"
)

// The runtime reads the same table of the test's own program.
func TestAgreesWithRuntime(t *testing.T) {
	path, _ := os.Executable()
	file, err := elffile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	table := Open(file)
	var bias uint64
	for i := range table.Len() {
		if f := table.Func(i); string(f.Name()) == "sonde/usym/internal/pclntab.Open" {
			bias = uint64(reflect.ValueOf(Open).Pointer()) - f.Entry
		}
	}
	compared := 0
	for address := table.Entry(0); address < table.Entry(table.Len()); address += 211 {
		pc := uintptr(address + bias)
		got, ok := table.Find(address)
		want := runtime.FuncForPC(pc)
		if !ok || uint64(want.Entry()) != got.Entry+bias {
			t.Fatalf("at %#x: found %s, want %s", address, got.Name(), want.Name())
		}
		gotFile, gotLine := got.Position(address)
		if wantFile, wantLine := want.FileLine(pc); wantLine > 0 {
			if compared++; gotFile != wantFile || gotLine != wantLine {
				t.Fatalf("at %#x: got %s:%d, want %s:%d", address, gotFile, gotLine, wantFile, wantLine)
			}
		}
	}
	if _, ok := table.Find(table.Entry(table.Len())); ok || compared < 1000 {
		t.Errorf("compared %d lines; found a function past the end: %v", compared, ok)
	}
}

// wrap makes a file of one segment, which a Go build id opens, and then data.
func wrap(data []byte) []byte {
	const headers = 64 + 2*56
	data = append([]byte("\x04\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00Go\x00\x00"), data...)
	var image bytes.Buffer
	_ = binary.Write(&image, order, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: 64, Phentsize: 56, Phnum: 2,
	})
	_ = binary.Write(&image, order, []elf.Prog64{
		{Type: uint32(elf.PT_NOTE), Off: headers, Filesz: 16},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Off: headers, Vaddr: 0x1000, Filesz: uint64(len(data))},
	})
	return append(image.Bytes(), data...)
}

// go118 is a table in the layout of Go 1.18, with one function.
func go118() []byte {
	var table bytes.Buffer
	_ = binary.Write(&table, order, layout{Magic: magic118, Count: 1, Text: 0x4000, Names: 72, Units: 80, Files: 80, Values: 80, Functions: 88})
	copy(table.Bytes()[1:], signature)
	table.WriteString("main.f\x00\x00" + "\x00\x02\x04\x30\x10\x00\x00\x00")
	_ = binary.Write(&table, order, [3 + 11]uint32{0, 12, 32, 3 + spField/4: 1, 3 + 9: uint32(WritesSP) << 8})
	return table.Bytes()
}

func TestOlderLayout(t *testing.T) {
	file, _ := elffile.FromBytes("old", wrap(go118()))
	f, ok := Open(file).Find(0x4010)
	size, _ := f.FrameSizes().at(0x4010)
	if !ok || string(f.Name()) != "main.f" || f.Flags() != WritesSP || size != 24 {
		t.Errorf("got %s, flags %d, frame size %d", f.Name(), f.Flags(), size)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(go118())
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := elffile.FromBytes("fuzzed", wrap(data))
		if err != nil {
			t.Fatal(err)
		}
		table := Open(file)
		for i := 0; table != nil && i < table.Len(); i++ {
			function := table.Func(i)
			function.Flags()
			function.Position(function.End)
			table.Find(function.Entry)
			if name := function.Name(); bytes.IndexByte(name, 0) >= 0 {
				t.Errorf("name %q", name)
			}
		}
	})
}
