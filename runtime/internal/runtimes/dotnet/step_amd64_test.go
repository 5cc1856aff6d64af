package dotnet

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"

	"sonde/bpf/emulator"
	"sonde/tests/fixture"
	"sonde/usym/cfi"
)

const exceptionDirectory, functionBytes = 3, 12

// An emulatedStep runs the step's functions on the precompiled code of .NET's core library, as if that were mapped at zero.
// A real process cannot be made to leave chosen pages of it untouched.
type emulatedStep struct {
	*emulator.Machine
	t     *testing.T
	types *btf.Spec
	file  []byte
	image *image
}

func emulateStep(t *testing.T) emulatedStep {
	object, err := loadStep()
	if err != nil {
		t.Fatal(err)
	}
	file := fixture.Bytes(t, frameworkFiles(t, "System.Private.CoreLib.dll")[0])
	return emulatedStep{emulator.New(object, "keep_step"), t, object.Types, file, imageOf(file)}
}

func (s emulatedStep) bytesAt(address uint64) []byte { return from(s.file, s.image.offset(address)) }

// state returns the step's, from a member on.
func (s emulatedStep) state(member string) []byte {
	data := s.Value("sonde_walks", emulator.Index(0))
	for _, path := range [][2]string{{"walk", "temporary"}, {"dotnet_walk", member}} {
		var found *btf.Struct
		if err := s.types.TypeByName(path[0], &found); err != nil {
			s.t.Fatal(err)
		}
		data = data[found.Members[slices.IndexFunc(found.Members, func(m btf.Member) bool { return m.Name == path[1] })].Offset.Bytes():]
	}
	return data
}

func (s emulatedStep) call(function string, address uint64, hidden func(address uint64) bool) uint64 {
	s.ReadUser = func(at uint64, buffer []byte) bool {
		return !hidden(at) && !hidden(at+uint64(len(buffer))-1) && copy(buffer, s.bytesAt(at)) == len(buffer)
	}
	result, err := s.Call(function, 0, address)
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func TestFunctionIsFoundIfItsOwnPageCanBeRead(t *testing.T) {
	const pageSize = 4096
	s, random := emulateStep(t), rand.New(rand.NewPCG(5, 6))
	table, functions := number(s.image.directories, 8*exceptionDirectory, 4), s.image.directory(exceptionDirectory)
	count := uint64(len(functions) / functionBytes)
	binary.LittleEndian.PutUint64(s.state("functions"), table)
	binary.LittleEndian.PutUint32(s.state("function_count"), uint32(count))
	for range 1000 {
		pages, index := random.Uint64()|random.Uint64N(2)*random.Uint64(), random.Uint64N(count)
		hidden := func(address uint64) bool { return pages>>(address/pageSize%64)&1 != 0 }
		readable := !hidden(table+index*functionBytes) && !hidden(table+(index+1)*functionBytes-1)
		found := s.call("find_function", number(functions, index*functionBytes+4, 4)-1, hidden) != 0
		if found != readable || found && number(s.state("index"), 0, 4) != index || !found && s.state("skipped")[0] == 0 {
			t.Fatalf("function %d, with the pages %#x hidden: found is %v", index, pages, found)
		}
	}
}

func TestProloguesAgreeWithUnwindCodes(t *testing.T) {
	const everyNth = 5
	s := emulateStep(t)
	function := s.state("function")[:functionBytes]
	ruleAt := func(pc, hidden uint64) cfi.Compact {
		return cfi.Compact(s.call("prologue_rule", pc, func(address uint64) bool { return address == hidden }))
	}
	compared := 0
	for rest := s.image.directory(exceptionDirectory); len(rest) >= functionBytes; rest = from(rest, everyNth*functionBytes) {
		copy(function, rest)
		begin, info := uint64(binary.LittleEndian.Uint32(rest)), uint64(binary.LittleEndian.Uint32(rest[8:]))
		codes := s.bytesAt(info)
		places := []uint64{begin, begin + uint64(codes[1]), begin + uint64(codes[1]) + 16}
		// The pushes come first, so their codes are the last.
		for at := 2 + 2*int(codes[2]); at >= 4 && codes[at+1]%16 == 0 && codes[at+1] != 0 && codes[at] <= codes[1]; at -= 2 {
			places = append(places, begin+uint64(codes[at]))
		}
		for _, pc := range places {
			want, got := ruleAt(pc, 0), ruleAt(pc, info)
			// Once rbp is set it leads to the caller too, though the codes say so only where rsp may move.
			_, savedFP := want.Operands()
			if framed := got == cfi.Pack(cfi.BP, 2, 2) && savedFP == 2 && pc >= begin+uint64(codes[1]); want.Kind() == cfi.Ask || got != want && !framed {
				t.Fatalf("at %#x+%d, in % x: the prologue gives %#x, and the codes %#x", begin, pc-begin, s.bytesAt(begin)[:32], got, want)
			}
			compared++
		}
	}
	if compared < 10000 {
		t.Errorf("only %d places were compared", compared)
	}
}
