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
	const function, call = 2, 3
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		codes := runtimes.Codes{function: {}, call: {}}
		for _, code := range codes {
			for i := range code.Parts {
				code.Parts[i] = randomPart(random)
			}
		}
		codes[function].Parts[stepFunctionPartPART_HEADER] = encode(t, stepFunctionHeader{
			Dialect: stepDialect(random.IntN(3)), FirstLine: random.Uint32() >> random.IntN(33), LastLine: random.Uint32() >> random.IntN(33),
		})
		codes[call].Parts[stepCallPartPART_FUNCTION] = encode(t, uint64(function))
		named := namer{codes}.Name(nil, walker.Frame{File: call, Offset: random.Uint32() >> random.IntN(33)}, 0, true)
		if len(named) != 1 || named[0].Name == "" || strings.ContainsFunc(named[0].Name+named[0].File, unicode.IsControl) {
			t.Fatalf("got %+v", named)
		}
	}
}

func TestAFrameThatWasNotSentIsUnknown(t *testing.T) {
	codes := runtimes.Codes{3: {Parts: [8][]byte{encode(t, uint64(2))}}}
	for _, identity := range []uint64{0, 3} {
		if named := (namer{codes}).Name(nil, walker.Frame{File: identity}, 0, true); named[0].Name != unknownFunction {
			t.Errorf("%d is %+v", identity, named)
		}
	}
}
