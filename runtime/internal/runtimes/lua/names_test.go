package lua

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

func encode(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// Small bytes are common, so that operands often lead somewhere.
func randomPart(random *rand.Rand) []byte {
	part := make([]byte, random.IntN(400))
	for i := range part {
		part[i] = byte(random.IntN([]int{1, 4, 90, 256}[random.IntN(4)]))
	}
	return part
}

func TestAnyBytesGiveOnePrintableName(t *testing.T) {
	const callee, caller, export, call = 1, 2, 3, 4
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		codes := runtimes.Codes{callee: {}, caller: {}, export: {}, call: {}}
		for _, code := range codes {
			for i := range code.Parts {
				code.Parts[i] = randomPart(random)
			}
		}
		for _, identity := range []uint64{callee, caller} {
			codes[identity].Parts[stepFunctionPartPART_HEADER] = encode(t, stepFunctionHeader{
				Dialect: stepDialect(random.IntN(3)), FirstLine: random.Uint32() >> random.IntN(33), LastLine: random.Uint32() >> random.IntN(33),
			})
		}
		codes[call].Parts[0] = encode(t, stepCall{
			Function: callee, Caller: caller, Export: random.Uint64N(20), Place: random.Uint32N(100), Between: random.Uint32N(2),
		})
		named := namer{codes}.Name(nil, walker.Frame{File: call, Offset: random.Uint32() >> random.IntN(33)}, 0, true)
		if len(named) != 1 || named[0].Name == "" || strings.ContainsFunc(named[0].Name+named[0].File, unicode.IsControl) {
			t.Fatalf("got %+v", named)
		}
		f := namer{codes}.function(caller)
		for register := range 4 {
			if name := f.nameOf(register, random.IntN(110)-5); strings.ContainsFunc(name, unicode.IsControl) {
				t.Fatalf("register %d has %q", register, name)
			}
		}
	}
}

func TestAFrameThatWasNotSentIsUnknown(t *testing.T) {
	codes := runtimes.Codes{1: {Parts: [8][]byte{encode(t, stepCall{Function: 2})}}}
	for _, identity := range []uint64{0, 1} {
		if named := (namer{codes}).Name(nil, walker.Frame{File: identity}, 0, true); named[0].Name != unknownFunction {
			t.Errorf("%d is %+v", identity, named)
		}
	}
}
