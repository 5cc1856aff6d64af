package ruby

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/tests/need"
	"sonde/usym/elffile"
)

func output(t *testing.T, command ...string) string {
	t.Helper()
	need.Program(t, command[0])
	text, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, text)
	}
	return string(text)
}

// ask returns the value of an expression in the ruby of PATH.
func ask(t *testing.T, expression string) string {
	return output(t, "ruby", "--disable-gems", "-rrbconfig", "-e", "print("+expression+")")
}

func library(t *testing.T) string {
	return ask(t, `File.read("/proc/self/maps")[/\S*libruby\S*/] || RbConfig.ruby`)
}

func recognise(t *testing.T, image []byte) (*runtimes.Build, error) {
	file, err := elffile.FromBytes("libruby", image)
	if err != nil {
		t.Fatal(err)
	}
	return newReader(runtimes.Run{}).Recognise(file)
}

func read(t *testing.T, path string) (*elffile.File, []byte) {
	image, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := elffile.FromBytes(path, image)
	if err != nil {
		t.Fatal(err)
	}
	return file, image
}

func TestAgreesWithHeadersAndSymbols(t *testing.T) {
	file, image := read(t, library(t))
	build, err := recognise(t, image)
	if build == nil {
		t.Fatal(err)
	}
	got := build.Offsets.(stepBuild)
	if got.VmObjspace == 0 {
		t.Error("the collector is not found")
	}
	// Only a build that is not stripped has all of these.
	loop, _ := file.Address(build.Interpreter[0].Start)
	bias := loop - build.Interpreter[0].Start
	for name, want := range map[string][2]uint64{
		"rb_vm_exec":          {loop, build.Interpreter[0].End - build.Interpreter[0].Start},
		"ruby_global_symbols": {bias + got.Symbols},
	} {
		if symbols, _ := file.Lookup(name); len(symbols) > 0 && (symbols[0].Address != want[0] || want[1] != 0 && symbols[0].Size != want[1]) {
			t.Errorf("%+v is found at %#x", symbols[0], want)
		}
	}

	header := ask(t, `Dir[RbConfig::CONFIG["rubyarchhdrdir"] + "/rb_mjit_min_header-*.h"].first`)
	if header == "" {
		t.Log("this installation has no header of the VM")
		return
	}
	printer := filepath.Join(t.TempDir(), "layout")
	output(t, "gcc", "-w", "-O", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-o", printer,
		`-DHEADER="`+header+`"`, "-DMINOR="+ask(t, "RUBY_VERSION[2]"), "testdata/layout.c")
	want := got
	if err := json.Unmarshal([]byte(output(t, printer)), &want); err != nil || got != want {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestSlotIsFoundInEachModel(t *testing.T) {
	type slot struct {
		hasIndex, hasOffset bool
		offset              int64
		entrySize           uint8
	}
	for command, want := range map[string]slot{
		"gcc -fPIC -shared":                          {true, false, 0, 16},
		"musl-gcc -fPIC -shared":                     {true, false, 0, 8},
		"gcc -fPIC -shared -mtls-dialect=gnu2":       {false, true, 0, 16},
		"gcc -fPIC -shared -ftls-model=initial-exec": {false, true, 0, 16},
		"gcc -fPIE":                    {false, false, -8, 16},
		"gcc -fPIC":                    {false, false, -8, 16},
		"gcc -fPIC -mtls-dialect=gnu2": {false, false, -8, 16},

		"aarch64-linux-gnu-gcc -fPIC -shared":                          {false, true, 0, 16},
		"aarch64-linux-gnu-gcc -fPIC -shared -ftls-model=initial-exec": {false, true, 0, 16},
		"aarch64-linux-gnu-gcc -fPIE":                                  {false, false, 16, 16},
		"aarch64-linux-gnu-gcc -fPIC":                                  {false, false, 16, 16},
	} {
		path := filepath.Join(t.TempDir(), "ruby")
		output(t, append(strings.Fields(command), "-O2", "-o", path, "testdata/current.c", "-Wl,--no-as-needed,--export-dynamic-symbol=rb_*")...)
		file, _ := read(t, path)
		m, err := openImage(file)
		if err != nil {
			t.Fatal(err)
		}
		var b stepBuild
		_ = m.findContext(&b) // The file has only the slot.
		if got := (slot{b.TlsIndex != 0, b.TlsOffset != 0, b.ContextSlot, b.VectorEntrySize}); got != want || b.ContextThread != 48 {
			t.Errorf("%s: got %+v and the thread at %d, want %+v", command, got, b.ContextThread, want)
		}
	}
}

func TestOtherFilesAndReleasesAreTurnedDown(t *testing.T) {
	_, image := read(t, "/bin/sh")
	if build, err := recognise(t, image); build != nil || err != nil {
		t.Errorf("a shell gives %v, %v", build, err)
	}
	file, image := read(t, library(t))
	exported, _ := file.Exported("ruby_api_version")
	version, _ := file.Offset(exported["ruby_api_version"])
	binary.LittleEndian.PutUint32(image[version:], 9)
	if build, err := recognise(t, image); build != nil || err == nil || !strings.Contains(err.Error(), "Ruby 9.") {
		t.Errorf("another release gives %v, %v", build, err)
	}
}

func TestAnyCodeIsRecognisedOrRefused(t *testing.T) {
	file, image := read(t, library(t))
	exported, _ := file.Exported("r")
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for _, name := range []string{"rb_thread_current", "ruby_stack_length", "rb_id2str", "rb_mod_name", "rb_during_gc", "rb_gc_count", "rb_iseq_eval_main", "rb_iseq_method_name"} {
		start, _ := file.Offset(exported[name])
		for range 8 {
			at := &image[start+random.Uint64N(32)]
			saved := *at
			*at = byte(random.Uint32())
			build, err := recognise(t, image)
			if *at = saved; (build == nil) == (err == nil) {
				t.Errorf("damage to %s gives %v, %v", name, build, err)
			} else if err != nil {
				refused++
			}
		}
	}
	if refused == 0 {
		t.Error("no damage is noticed")
	}
}

func TestAnyBytesHaveAName(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, codes := rand.New(source), runtimes.Codes{}
	r := newReader(runtimes.Run{Codes: codes}).(reader)
	r.literals.Add(0, []byte("<main>"))
	for range 2000 {
		code := new(runtimes.Code)
		for i := range code.Parts {
			code.Parts[i] = make([]byte, random.IntN(8))
			_, _ = source.Read(code.Parts[i])
		}
		if random.IntN(4) > 0 {
			var header stepHeader
			for i := range header.Literals {
				header.Literals[i].Offset, header.Literals[i].Size = random.Uint32()>>random.IntN(33), random.Uint32()>>random.IntN(33)
			}
			code.Parts[stepPartPART_HEADER], _ = binary.Append(nil, binary.NativeEndian, header)
		}
		codes[1] = code
		if got := r.Name(nil, walker.Frame{File: 1, Offset: random.Uint32()}, 0, true); len(got) != 1 || got[0].Name == "" {
			t.Fatalf("%q is named %v", code.Parts, got)
		}
	}
}

func TestQualify(t *testing.T) {
	for _, c := range []struct {
		label, base, owner string
		singleton          bool
		want               string
	}{
		{"each", "", "Array", false, "Array#each"},
		{"block in run", "run", "Shop::Cart", true, "block in Shop::Cart.run"},
		{"<=>", "<=>", "Cart", false, "Cart#<=>"},
		{"run", "run", "#<Module:0x1>::Cart", false, "run"},
		{"block in <class:Cart>", "<class:Cart>", "Cart", false, "block in <class:Cart>"},
		{"block in singleton class", "singleton class", "Cart", true, "block in singleton class"},
	} {
		if got := qualify(c.label, c.base, c.owner, c.singleton); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
