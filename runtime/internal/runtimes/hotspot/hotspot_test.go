package hotspot

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
)

// libjvm returns the path of the VM that the java in PATH runs.
func libjvm(t *testing.T) string {
	t.Helper()
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	if err != nil {
		t.Skip(err)
	}
	return filepath.Join(java, "../../lib/server/libjvm.so")
}

func readLibjvm(t *testing.T) *vmStructs {
	t.Helper()
	file, err := elffile.Open(libjvm(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	exported, _ := file.Exported("gHotSpotVM")
	structs, err := readVMStructs(file, exported)
	if err != nil {
		t.Fatal(err)
	}
	return structs
}

func TestOffsetsInTheFileAreThoseOfTheLoadedLibrary(t *testing.T) {
	structs, program := readLibjvm(t), filepath.Join(t.TempDir(), "members")
	if output, err := exec.Command("gcc", "-o", program, "testdata/members.c", "-ldl").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	output, err := exec.Command(program, libjvm(t)).Output()
	if err != nil {
		t.Fatal(err)
	}
	loaded := map[string]uint64{}
	for line := range strings.Lines(string(output)) {
		name, number, _ := strings.Cut(strings.TrimSpace(line), "\t")
		loaded[name], _ = strconv.ParseUint(number, 10, 64)
	}
	if len(loaded) < 300 || !maps.Equal(loaded, structs.offsets) {
		t.Errorf("of %d members, these differ: %s", len(loaded), cmp.Diff(loaded, structs.offsets))
	}
}

func TestABuildThatIsNotUnderstoodIsRefused(t *testing.T) {
	for want, damage := range map[string]func(*vmStructs){
		"it does not publish Klass::_name":       func(s *vmStructs) { delete(s.offsets, "Klass::_name") },
		"the offset of its Method::_constMethod": func(s *vmStructs) { s.offsets["Method::_constMethod"] = 0 },
		"its nmethods are too large":             func(s *vmStructs) { s.sizes["nmethod"] = 4000 },
		"it is HotSpot 99":                       func(s *vmStructs) { s.image.from(s.variables["Abstract_VM_Version::_vm_major_version"])[0] = 99 },
	} {
		structs := readLibjvm(t)
		if _, err := layoutOf(structs); err != nil {
			t.Fatal(err)
		}
		damage(structs)
		if _, err := layoutOf(structs); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDamagedTablesCauseNoPanic(t *testing.T) {
	structs, random := readLibjvm(t), rand.New(rand.NewPCG(1, 2))
	whole, err := os.ReadFile(libjvm(t))
	if err != nil {
		t.Fatal(err)
	}
	exported, _ := structs.image.file.Exported("gHotSpotVM")
	variable, _ := structs.image.file.Offset(exported["gHotSpotVMStructs"])
	for range 10 {
		data := bytes.Clone(whole)
		// The tables lie around the variables that point to them.
		for range 300 {
			binary.LittleEndian.PutUint64(data[(variable+random.Uint64N(1<<16)-1<<12)&^7:], random.Uint64()>>random.UintN(64))
		}
		file, err := elffile.FromBytes("libjvm.so", data)
		if err != nil {
			t.Fatal(err)
		}
		if build, err := new(reader).Recognise(file); (build == nil) == (err == nil) {
			t.Errorf("got %v and %v", build, err)
		}
	}
}

func TestAnyBytesNameAFrame(t *testing.T) {
	const codes = 4
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		r := reader{runtimes.Codes{}}
		for identity := range uint64(codes) {
			code := new(runtimes.Code)
			for part := range code.Parts {
				for range random.IntN(2) * random.IntN(40) {
					code.Parts[part] = append(code.Parts[part], byte(random.Uint32())|byte(random.IntN(2)*0xff))
				}
			}
			if random.IntN(2) == 0 {
				// These make chains, and circles.
				inlining := stepInlining{Method: random.Uint64N(codes), InnerCode: random.Uint64N(codes), InnerPlace: random.Uint64()}
				code.Parts[stepCodePartPART_INLINING], _ = binary.Append(nil, binary.NativeEndian, inlining)
			}
			r.codes[identity] = code
		}
		for identity := range uint64(codes + 1) {
			functions := r.Name(nil, walker.Frame{File: identity, Offset: random.Uint32N(300)}, 0, true)
			if len(functions) == 0 || len(functions) > maxScopes || slices.ContainsFunc(functions, func(f runtimes.Function) bool { return f.Name == "" }) {
				t.Fatalf("got %v", functions)
			}
		}
	}
}
