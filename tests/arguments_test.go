package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/tests/need"
)

var (
	signatureSeed  = flag.Uint64("signatures.seed", 1, "the seed of TestGeneratedSignatures")
	signatureCount = flag.Int("signatures.count", 16, "its functions for each build")
	signatureFlags = flag.String("signatures.flags", "", "further flags for its compilers")
	signatureKeep  = flag.String("signatures.keep", "", "a `folder` in which it leaves its programs")
	signatureCross = flag.Bool("signatures.cross", false, "on x86-64, only build those for arm64; on arm64, take them as built")
)

type build struct {
	command string
	kinds   []string
}

func (build) isARM64() bool       { return *signatureCross || runtime.GOARCH == "arm64" }
func (b build) isClang() bool     { return strings.HasPrefix(b.command, "clang") }
func (b build) isCPlusPlus() bool { return strings.Contains(b.command, "++") }

// Each value that args gives must be the one that was passed: at a function's entry, in a copy of it,
// at its lines and at its instructions. What the convention settles must be given.
func TestGeneratedSignatures(t *testing.T) {
	need.Root(t)
	onlyBuilds := *signatureCross && runtime.GOARCH != "arm64"
	var sonde string
	if !onlyBuilds {
		sonde = filepath.Join(install(t), "sonde")
	}
	all := []string{exported, exported, exported, calledNearby, local, local, inlined, microsoft}
	inC, inClang := append(slices.Clone(all), oldStyle), append(slices.Clone(all), preserving, inRegisters)
	for i, b := range []build{
		{"gcc -O0 -g", inC}, {"gcc -O2 -gdwarf-4 -gsplit-dwarf", inC}, {"g++ -O0 -gdwarf-4", all}, {"g++ -O2 -g", all},
		{"clang-14 -O0 -g", inC}, {"clang-14 -O2 -gdwarf-4", inC}, {"clang++-14 -O0 -g", inClang}, {"clang++-14 -O2 -g -gsplit-dwarf", inClang},
		{"g++ -O3 -g -flto", []string{calledNearby, local}}, {"clang++-14 -O2 -g -flto -fuse-ld=lld", []string{calledNearby, local}},
	} {
		t.Run(b.command, func(t *testing.T) {
			t.Parallel()
			if b.isARM64() {
				b.kinds = slices.DeleteFunc(slices.Clone(b.kinds), func(kind string) bool { return kind == microsoft || kind == inRegisters })
			}
			g := &signatures{Rand: rand.New(rand.NewPCG(*signatureSeed, uint64(i))), build: b}
			functions := make([]cFunction, *signatureCount)
			for n := range functions {
				functions[n] = g.function()
			}
			folder := t.TempDir()
			if *signatureKeep != "" {
				folder = filepath.Join(*signatureKeep, strconv.Itoa(i))
				fixture.Run(t, ".", "mkdir -p "+folder)
			}
			if onlyBuilds || !*signatureCross {
				g.compile(t, folder)
			}
			if onlyBuilds {
				return
			}
			sightings := traceArguments(t, sonde, folder, g.watches(t, folder, functions))
			compareArguments(t, append(sightings, traceArguments(t, sonde, folder, behindPointers(sightings))...))
		})
	}
}

func (g *signatures) compile(t *testing.T, folder string) {
	for name, text := range g.sources() {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	language := map[bool]string{false: "-x c", true: "-x c++ -std=gnu++17"}[g.isCPlusPlus()]
	command := g.command + " " + *signatureFlags
	objdump := "objdump"
	if *signatureCross {
		const target = "aarch64-linux-gnu"
		if objdump = target + "-objdump"; g.isClang() {
			command += " --target=" + target
		} else {
			command = target + "-" + command
		}
	}
	need.Program(t, strings.Fields(command)[0])
	if !g.isClang() {
		command += " -fno-ipa-icf" // which would leave a function that is like another without lines
	}
	fixture.Run(t, folder, fmt.Sprintf("%[1]s -w %[2]s -c callees.c main.c; %[1]s -w callees.o main.o -o program", command, language))
	fixture.Run(t, folder, objdump+" -d --no-show-raw-insn program >listing")
	if !*signatureCross {
		fixture.Run(t, folder, "./program")
	}
}

var (
	listed  = regexp.MustCompile(`(?m)^[0-9a-f]+ <(.*)>:\n((?: .*\n)+)`)
	padding = regexp.MustCompile(`nop|int3|xchg +%ax,%ax|udf`)
)

// A watch is a probe in one function, and the record that it prints.
type watch struct {
	kind, place string
	function    cFunction
	record      string
}

func (g *signatures) watches(t *testing.T, folder string, functions []cFunction) (all []watch) {
	code := listed.FindAllStringSubmatch(string(fixture.Bytes(t, folder, "listing")), -1)
	for _, f := range functions {
		all = append(all, watch{"entry", ":*" + f.name + "*", f, "args"}, watch{"inlined", ":inline:" + f.name, f, "args"}, watch{"line", fmt.Sprint("@callees.c:", oneOf(g, f.lines...)), f, "args"})
		for _, match := range code {
			if strings.Contains(match[1], f.name) {
				instructions := slices.DeleteFunc(strings.Split(strings.TrimSpace(match[2]), "\n"), padding.MatchString)
				// The start and the end are where the frame moves.
				for _, among := range [][]string{instructions, oneOf(g, instructions[:min(8, len(instructions))], instructions[max(0, len(instructions)-4):])} {
					address, _, _ := strings.Cut(strings.TrimSpace(oneOf(g, among...)), ":")
					all = append(all, watch{"instruction", ":0x" + address, f, "args"})
				}
			}
		}
	}
	return all
}

// A sighting is what one watch has printed, by the paths of its leaves.
type sighting struct {
	watch
	probe  string
	values map[string]string
}

// behindPointers returns watches for the classes that have turned out to be passed by address.
func behindPointers(sightings []sighting) (all []watch) {
	for _, s := range sightings {
		var fields []string
		for _, l := range s.function.leaves {
			if name, rest, _ := strings.Cut(l.path, "."); strings.HasSuffix(rest, "a") && s.values[name] != "" {
				fields = append(fields, fmt.Sprintf("%s = *args.%[1]s", name))
			}
		}
		if fields != nil {
			all = append(all, watch{"pointer", s.place, s.function, "(" + strings.Join(fields, ", ") + ")"})
		}
	}
	return all
}

func traceArguments(t *testing.T, sonde, folder string, watches []watch) (all []sighting) {
	script := "config = { missing_probes = ignore; max_probes = 10000; max_bpf_progs = 10000 } begin {}\n"
	for i, w := range watches {
		script += fmt.Sprintf("uprobe:./program%s { print((%d, probe, %s)); }\n", w.place, i, w.record)
	}
	if err := os.WriteFile(filepath.Join(folder, "script.bt"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	var errors bytes.Buffer
	command := exec.Command(sonde, "--no-warnings", "-f", "json", "-c", "./program", "script.bt")
	command.Dir, command.Stderr = folder, &errors
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &errors)
	}
	decoder := json.NewDecoder(bytes.NewReader(output))
	for decoder.UseNumber(); decoder.More(); {
		var event struct {
			Type string
			Data any
		}
		if err := decoder.Decode(&event); err != nil {
			t.Fatal(err)
		}
		if data, ok := event.Data.([]any); ok && event.Type == "value" {
			i, _ := strconv.Atoi(fmt.Sprint(data[0]))
			s := sighting{watches[i], fmt.Sprint(data[1]), map[string]string{}}
			s.flatten("", data[2])
			all = append(all, s)
		}
	}
	return all
}

func (s sighting) flatten(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, part := range value {
			s.flatten(path+"."+name, part)
		}
	case []any:
		for i, part := range value {
			s.flatten(fmt.Sprint(path, ".", i), part)
		}
	default:
		s.values[strings.TrimPrefix(path, ".")] = strings.NewReplacer("true", "1", "false", "0").Replace(fmt.Sprint(value))
	}
}

func compareArguments(t *testing.T, sightings []sighting) {
	read, passed := map[string]int{}, map[string]int{}
	for _, s := range sightings {
		f := s.function
		for _, l := range f.leaves {
			text, present := s.values[l.path]
			if !l.isFloat {
				passed[s.kind]++
			}
			if !present {
				if s.kind == "entry" && slices.Contains(f.certain, l.path) {
					t.Errorf("%s: %s is missing", s.probe, l.path)
				}
				continue
			}
			got, _ := new(big.Int).SetString(text, 10)
			mask := new(big.Int).SetUint64(1<<l.bits - 1)
			if want := l.value & mask.Uint64(); got == nil || got.And(got, mask).Uint64() != want {
				t.Errorf("%s in %s: %s is %s, and %d was passed", s.probe, f.name, l.path, text, want)
			}
			if !l.isFloat {
				read[s.kind]++
			}
		}
	}
	for _, kind := range []string{"entry", "line", "instruction"} {
		t.Logf("%s: %d of %d integers were read", kind, read[kind], passed[kind])
		if read[kind] <= passed[kind]/5 {
			t.Errorf("too few could be read at an %s", kind)
		}
	}
}
