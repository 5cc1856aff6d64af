package v8

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
)

func run(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	output, err := exec.Command(program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return strings.TrimSpace(string(output))
}

// openNode returns the one that holds V8, and its layout.
func openNode(t *testing.T) (*elffile.File, stepBuild) {
	t.Helper()
	file, err := elffile.Open(run(t, "node", "-p", `fs.readFileSync('/proc/self/maps', 'utf8').match(/\/.*libnode.*/)?.[0] ?? process.execPath`))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	build, err := (&reader{bytecodeSizes: map[uint8][]byte{}}).Recognise(file)
	if build == nil {
		t.Fatalf("%s is not recognised: %v", file.Path, err)
	}
	return file, build.Offsets.(stepBuild)
}

func TestBuiltinsAreThoseThatTheSymbolsShow(t *testing.T) {
	file, build := openNode(t)
	symbols, _ := file.Symbols("")
	builtins := 0
	for _, symbol := range symbols {
		offset, _ := file.Offset(symbol.Address)
		isBuiltin, owned := strings.HasPrefix(symbol.Name, "Builtins_"), offset-uint64(build.Builtins) < uint64(build.BuiltinsSize)
		if isBuiltin {
			builtins++
		}
		if isBuiltin != owned && symbol.Size > 1 {
			t.Errorf("%s is at %#x, and the builtins are the %#x bytes from %#x", symbol.Name, offset, build.BuiltinsSize, build.Builtins)
		}
	}
	if builtins == 0 {
		t.Skip("the file is stripped")
	}
}

func TestTheSizesOfBytecodeNeedNoSymbol(t *testing.T) {
	file, _ := openNode(t)
	if named, found := findBytecodeSizes(file), searchBytecodeSizes(file); len(named) == 0 || !bytes.Equal(named, found) {
		t.Errorf("the symbol has %x, and the search finds %x", named, found)
	}
}

func TestTheOperandsOfTranslationsAreThoseOfV8sOwnTable(t *testing.T) {
	file, build := openNode(t)
	if !build.HasMaglev {
		t.Skip("the release has no Maglev")
	}
	var table []byte
	for _, digit := range releaseOf(build.Major).operands {
		table = binary.LittleEndian.AppendUint32(table, uint32(digit-'0'))
	}
	if constants, err := file.Section(".rodata").Data(); !bytes.Contains(constants, table) {
		t.Errorf("the file has no such table: %v", err)
	}
}

func TestFastCallsAreWhereTheHeaderSays(t *testing.T) {
	_, build := openNode(t)
	headers := filepath.Join(run(t, "node", "-p", "process.execPath"), "../../include/node")
	if _, err := os.Stat(filepath.Join(headers, "v8-internal.h")); err != nil {
		t.Skip(err)
	}
	source := filepath.Join(t.TempDir(), "check.cc")
	check := fmt.Sprintf(`#include "v8-internal.h"
using v8::internal::Internals;
static_assert(Internals::kIsolateFastCCallCallerFpOffset == %d && Internals::kIsolateFastCCallCallerPcOffset == %d);
`, build.IsolateFastFp, build.IsolateFastPc)
	if err := os.WriteFile(source, []byte(check), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "g++", "-std=c++20", "-fsyntax-only", "-I"+headers, source)
}

func TestAnotherReleaseIsRefused(t *testing.T) {
	folder := t.TempDir()
	source := "int v8dbg_TaggedSize = 8;\nnamespace v8::internal { struct Version { static int major_, minor_; }; int Version::major_ = 9, Version::minor_ = 4; }\n"
	if err := os.WriteFile(folder+"/old.cc", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "g++", "-std=c++17", "-shared", "-o", folder+"/old.so", folder+"/old.cc")
	file, err := elffile.Open(folder + "/old.so")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if build, err := new(reader).Recognise(file); build != nil || err == nil || !strings.Contains(err.Error(), "V8 9.4") {
		t.Errorf("got %v and %v", build, err)
	}
}

func TestAnyBytesNameAFrame(t *testing.T) {
	const identities, first = 8, 16
	random := rand.New(rand.NewPCG(1, 2))
	// Small numbers make records refer to each other, and tables to their own entries.
	noise := func() []byte {
		data := make([]byte, random.IntN(100))
		for i := range data {
			data[i] = []byte{0, 0, 0, 0, 1, 2, byte(first + random.IntN(identities)), byte(random.Uint32()), 0xff}[random.IntN(9)]
		}
		return data
	}
	for range 3000 {
		r := &reader{codes: runtimes.Codes{}, bytecodeSizes: map[uint8][]byte{13: noise()}}
		for identity := range uint64(identities) {
			sent := new(runtimes.Code)
			for part := range sent.Parts {
				sent.Parts[part] = noise()
			}
			sent.Parts[stepPartPART_HEADER], _ = binary.Append(nil, binary.NativeEndian, stepRecord{
				Parent: first + random.Uint64N(identities), Start: random.Int32N(100) - 10, Length: random.Uint32N(100), Type: uint8(random.IntN(4)),
				Width: uint8(random.IntN(4)), DeoptExits: uint8(random.IntN(4)), Major: uint8(13 + random.IntN(2)), Tier: stepTier(random.IntN(4)),
			})
			r.codes[first+identity] = sent
		}
		for identity := range uint64(identities) {
			frame := walker.Frame{File: first + identity, Offset: random.Uint32() >> random.IntN(32)}
			if functions := r.Name(nil, frame, os.Getpid(), true); len(functions) == 0 || functions[0].Name == "" {
				t.Fatalf("%+v is named %+v", frame, functions)
			}
		}
	}
}
