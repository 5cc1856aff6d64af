package pclntab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"sonde/tests/fixture"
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
		if f := table.Func(i); string(f.Name()) == "sonde/usym/pclntab.Open" {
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

// The program has each release's own runtime describe some addresses, and some calls with inlined frames.
func TestAgreesWithEachRelease(t *testing.T) {
	for _, command := range append(fixture.OlderGos(t), "go") {
		t.Run(command, func(t *testing.T) {
			folder := fixture.Build(t, command+" build -o program $SRC/describe.go")
			image := fixture.Bytes(t, folder, "program")
			clear(image[0x28:0x30]) // without a section table, the header must be searched for
			clear(image[0x3c:0x40])
			bare, _ := elffile.FromBytes("bare", image)
			lines := strings.Split(strings.TrimSpace(fixture.Run(t, folder, "./program")), "\n")
			if len(lines) < 200 {
				t.Fatalf("the program printed only %q", lines)
			}
			file := fixture.Open(t, folder, "program")
			tables := []*Table{Open(file), Open(bare)}
			if tables[0].Oldest() >= 18 {
				copy(image[section(file).Offset:], "junk")
				tables = append(tables, Open(bare))
			}
			for _, table := range tables {
				for _, want := range lines {
					if got := describe(table, want); got != want {
						t.Fatalf("got  %s\nwant %s", got, want)
					}
				}
			}
		})
	}
}

// describe answers a line of the program.
func describe(table *Table, question string) string {
	var kind string
	var address uint64
	_, _ = fmt.Sscan(question, &kind, &address)
	f, _ := table.Find(address)
	if kind == "line" {
		file, line := f.Position(address)
		return fmt.Sprint("line ", address, f.Entry, " ", file, " ", line)
	}
	answer := fmt.Sprint("frames ", address)
	for _, frame := range f.Frames(address) {
		answer += fmt.Sprintf(" %s %s %d", frame.Function, frame.File, frame.Line)
	}
	return answer
}

// wrap makes a file of one segment, which a Go build id opens. The data follows, at dataAddress.
func wrap(data []byte) []byte {
	const headers = 64 + 2*56
	data = append([]byte("\x04\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00Go\x00\x00"), data...)
	var image bytes.Buffer
	_ = binary.Write(&image, order, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: 64, Phentsize: 56, Phnum: 2,
	})
	_ = binary.Write(&image, order, []elf.Prog64{
		{Type: uint32(elf.PT_NOTE), Off: headers, Filesz: 16},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Off: headers, Vaddr: dataAddress - 16, Filesz: uint64(len(data))},
	})
	return append(image.Bytes(), data...)
}

const dataAddress = 0x1010

func encode(values ...any) (data []byte) {
	for _, value := range values {
		data, _ = binary.Append(data, order, value)
	}
	return data
}

// nameAndSizes has a function's name, and at offset 9 its frame sizes: 0 for four bytes, and then 24.
var nameAndSizes = []byte("main.f\x00\x00" + "\x00\x02\x04\x30\x10\x00\x00\x00")

// tiny118 is a table in the layout of Go 1.18, with one function, and the module that points to it.
func tiny118(at uint64) []byte {
	return encode([]byte("\xf0"+magicRest+signature), []uint64{1, 0, 0x4000, 72, 80, 80, 80, 88}, nameAndSizes,
		[3 + 11]uint32{0, 12, 32, 4 + spField/4: 1, 3 + 9: uint32(WritesSP) << 8}, []uint64{at, at + 72})
}

func tiny12() []byte {
	return encode([]byte("\xfb"+magicRest+signature), []uint64{1, 0x4000, 64, 0x4020, 0}, nameAndSizes,
		[10]uint32{2 + nameField/4: 48, 2 + spField/4: 57}, []uint64{dataAddress, 104, 104, dataAddress + go12List})
}

func TestTinyTables(t *testing.T) {
	embedded := tiny118(0) // Nothing points to it.
	order.PutUint64(embedded[24:], 0x8000)
	for name, data := range map[string][]byte{
		"1.2": tiny12(), "1.18": tiny118(dataAddress),
		"after that of an embedded program": append(embedded, tiny118(dataAddress+uint64(len(embedded)))...),
	} {
		file, _ := elffile.FromBytes(name, wrap(data))
		f, ok := Open(file).Find(0x4010)
		if !ok {
			t.Fatalf("%s: no function", name)
		}
		if size, _ := f.FrameSizes().at(0x4010); string(f.Name()) != "main.f" || (f.Flags() == WritesSP) == (name == "1.2") || size != 24 {
			t.Errorf("%s: got %s, flags %d, frame size %d", name, f.Name(), f.Flags(), size)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(tiny118(dataAddress))
	f.Add(tiny12())
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := elffile.FromBytes("fuzzed", wrap(data))
		if err != nil {
			t.Fatal(err)
		}
		table := Open(file)
		for i := 0; table != nil && i < table.Len(); i++ {
			function := table.Func(i)
			function.Flags()
			function.Frames(function.Entry)
			function.HasArgumentMap()
			table.Find(function.Entry)
			if name := function.Name(); bytes.IndexByte(name, 0) >= 0 {
				t.Errorf("name %q", name)
			}
		}
	})
}
