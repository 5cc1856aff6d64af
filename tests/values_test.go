package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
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
	valuesSeed  = flag.Uint64("values.seed", 1, "the seed of TestValuesAgreeWithGDB")
	valuesCount = flag.Int("values.count", 4, "its functions for each build")
	valuesKeep  = flag.String("values.keep", "", "a `folder` in which it leaves its programs")
)

type compiler struct {
	language language
	// command is followed by one of levels.
	command string
	levels  [2]string
}

func compilers(t *testing.T) []compiler {
	inC, inRust, inGo := [2]string{"-O0", "-O2"}, [2]string{"-Copt-level=0 -Coverflow-checks=off", "-Copt-level=2"}, [2]string{"-gcflags='-N -l'", "-gcflags="}
	all := []compiler{
		{langC, "gcc -g", inC}, {langC, "clang-14 -g", inC}, {langCPlusPlus, "g++ -g -std=c++17", inC},
		{langCPlusPlus, "clang++-14 -g -std=c++17 -fstandalone-debug", inC}, {langRust, "rustc -g --edition=2021", inRust}, {langGo, "go build", inGo},
	}
	if runtime.GOARCH == "arm64" { // Its guest has no others.
		return all
	}
	all = append(all, compiler{langCPlusPlus, "clang++-14 -g -std=c++17 -fstandalone-debug -stdlib=libc++", inC}, compiler{langGo, "go build -buildmode=pie", inGo})
	if first, _ := exec.LookPath("rustc"); first != "/usr/bin/rustc" {
		all = append(all, compiler{langRust, "/usr/bin/rustc -g --edition=2021", inRust})
	}
	for _, command := range fixture.OlderGos(t) {
		all = append(all, compiler{langGo, command + " build", inGo})
	}
	return all
}

// For each variable at each stop, sonde must give what gdb shows or what the program has, or else say that it cannot.
// It must give nearly all of those that gdb shows outside vector registers.
func TestValuesAgreeWithGDB(t *testing.T) {
	need.Root(t)
	need.Program(t, "gdb")
	sonde := filepath.Join(install(t), "sonde")
	for i, c := range compilers(t) {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			need.Program(t, strings.Fields(c.command)[0])
			var total coverage
			for level, flags := range c.levels {
				p, folder := &program{Rand: rand.New(rand.NewPCG(*valuesSeed, uint64(2*i+level))), language: c.language}, t.TempDir()
				if *valuesKeep != "" {
					folder = filepath.Join(*valuesKeep, fmt.Sprint(i, "-", level))
					fixture.Run(t, ".", "mkdir -p "+folder)
				}
				file := p.compile(t, folder, c.command+" "+flags)
				counts := compareValues(t, p.stops, file, askGDB(t, folder, file, p.stops), p.askSonde(t, sonde, folder, file))
				t.Logf("%s in %s: %+v", flags, folder, counts)
				total.shown, total.given = total.shown+counts.shown, total.given+counts.given
			}
			// So many of Go 1.17's locations are wrong that sonde turns down some right ones too.
			if least := map[bool]int{false: 95, true: 75}[c.command == "go1.17 build"]; total.shown == 0 || 100*total.given < least*total.shown {
				t.Errorf("sonde gave %d of the %d values that gdb showed", total.given, total.shown)
			}
		})
	}
}

func (p *program) compile(t *testing.T, folder, command string) (first string) {
	first, files := p.sources(*valuesCount)
	for name, text := range files {
		writeFile(t, folder, name, []byte(text))
	}
	fixture.Run(t, folder, command+" -o program "+p.in("-w *.c", "-w *.cc", first, first))
	return first
}

func writeFile(t *testing.T, folder, name string, data []byte) {
	if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func (s stop) place(file string) string { return fmt.Sprint(file, ":", s.line) }

// A showing is what gdb has for one variable.
type showing struct {
	Value    any
	InVector bool
}

func askGDB(t *testing.T, folder, file string, stops []stop) (shown map[string][]showing) {
	wanted := map[string][]map[string]string{}
	for _, s := range stops {
		for _, v := range s.variables {
			if s.line != 0 {
				wanted[s.place(file)] = append(wanted[s.place(file)], map[string]string{"List": v.list, "Name": v.name})
			}
		}
	}
	data, _ := json.Marshal(wanted)
	writeFile(t, folder, "stops.json", data)
	output := fixture.Run(t, folder, "rm -f shown.json; gdb -nx -batch -iex 'set auto-load off' -x $SRC/variables.py ./program; test -e shown.json")
	if err := json.Unmarshal(fixture.Bytes(t, folder, "shown.json"), &shown); err != nil {
		t.Fatal(err, output)
	}
	return shown
}

// A reading is a variable's place among the stops.
type reading struct{ stop, variable int }

// An answer is a value, or why there is none.
type answer struct {
	value   any
	refusal string
}

var (
	refusal     = regexp.MustCompile(`(?m)^script.bt:(\d+):[\d-]+: ERROR: (.*)`)
	clearReason = regexp.MustCompile(`cannot be read in|no local variable named|has no argument named|does not show where|leaves out some of its parameters`)
	// A string or a list that is only partly there shows its library's own fields.
	sourcePath = regexp.MustCompile(`^(\.(m?\d+|#|v|[A-Z]\w+))*$`)
)

// askSonde prints each variable on a line of its own, and takes out the lines that are refused until the script runs.
func (p *program) askSonde(t *testing.T, sonde, folder, file string) map[reading]answer {
	answers, readings := map[reading]answer{}, map[int]reading{}
	lines := []string{"config = { max_probes = 10000; max_bpf_progs = 10000; perf_rb_pages = 2048 }"}
	for i, s := range p.stops {
		lines = append(lines, map[bool]string{false: "uprobe:./program@" + s.place(file), true: "uretprobe:./program:" + s.function}[s.line == 0]+" {")
		for j, v := range s.variables {
			readings[len(lines)] = reading{i, j}
			lines = append(lines, fmt.Sprintf("print((%d, %s));", len(lines), v.reading(p.language)))
		}
		lines = append(lines, "}")
	}
	for {
		writeFile(t, folder, "script.bt", []byte(strings.Join(lines, "\n")))
		var errors bytes.Buffer
		command := exec.Command(sonde, "-q", "-f", "json", "-c", "./program", "script.bt")
		command.Dir, command.Stderr = folder, &errors
		output, err := command.Output()
		if err == nil {
			decodeValues(t, output, func(line int, value any) { answers[readings[line]] = answer{value: value} })
			return answers
		}
		refusals := refusal.FindAllStringSubmatch(errors.String(), -1)
		for _, match := range refusals {
			line, _ := strconv.Atoi(match[1])
			if _, isReading := readings[line-1]; !isReading || !clearReason.MatchString(match[2]) {
				t.Fatalf("%s: %s\n%s", folder, match[0], lines[line-1])
			}
			answers[readings[line-1]], lines[line-1] = answer{refusal: match[2]}, ""
		}
		if refusals == nil {
			t.Fatalf("%s: %v\n%s%s", folder, err, &errors, output)
		}
	}
}

func decodeValues(t *testing.T, output []byte, each func(line int, value any)) {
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
			line, _ := strconv.Atoi(fmt.Sprint(data[0]))
			each(line, data[1])
		}
	}
}

// leavesOf lists the numbers and strings in a value, and the length of each list, by their paths.
func leavesOf(value any) map[string]string {
	leaves := map[string]string{}
	add := func(name, part any) {
		for path, leaf := range leavesOf(part) {
			leaves[fmt.Sprint(".", name, path)] = leaf
		}
	}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for name, part := range value {
			add(name, part)
		}
	case []any:
		add("#", len(value))
		for i, part := range value {
			add(i, part)
		}
	default:
		leaves[""] = fmt.Sprint(value)
	}
	return leaves
}

// coverage counts variables. Of those that gdb has shown rightly and whole, outside vector registers, sonde has given some.
// It has also given some beyond those, and some as wrongly as gdb, where the compiler has misled both.
type coverage struct{ all, shown, given, beyond, misled int }

func compareValues(t *testing.T, stops []stop, file string, shown map[string][]showing, answers map[reading]answer) (counts coverage) {
	for i, s := range stops {
		for j, v := range s.variables {
			var inGDB showing
			if all := shown[s.place(file)]; all != nil {
				inGDB = all[j]
			}
			got, name := answers[reading{i, j}], fmt.Sprintf("%s.%s at %s%s", v.list, v.name, s.place(file), s.function)
			truth, seen, given := leavesOf(v.truth), leavesOf(inGDB.Value), leavesOf(got.value)
			isShown, isGiven, isMisled := !inGDB.InVector, true, false
			for path, leaf := range truth {
				isShown = isShown && (seen[path] == leaf && hasKey(seen, path) || seen[path] == "main." && strings.Contains(leaf, "main."))
				isGiven = isGiven && given[path] == leaf && hasKey(given, path)
			}
			for path, leaf := range given {
				if leaf == truth[path] && hasKey(truth, path) || !sourcePath.MatchString(path) {
					continue
				}
				if isMisled = true; (leaf != seen[path] || !hasKey(seen, path)) && !isMisplaced(truth, seen) {
					t.Errorf("%s: sonde has %v, gdb %v, and the program %v", name, got.value, inGDB.Value, v.truth)
					break
				}
			}
			// Go gives some lines a first instruction that only one path passes, and gdb does not stop there either.
			if got.value == nil && got.refusal == "" && (s.line == 0 || shown[s.place(file)] != nil) {
				t.Errorf("%s: sonde has neither a value nor an error", name)
			} else if isShown && !isGiven || isMisled {
				t.Logf("%s: gdb has %v, and sonde %v%s", name, inGDB.Value, got.value, got.refusal)
			}
			counts.add(isShown, isGiven, isMisled)
		}
	}
	return counts
}

func (c *coverage) add(isShown, isGiven, isMisled bool) {
	for count, holds := range map[*int]bool{&c.all: true, &c.shown: isShown, &c.given: isShown && isGiven, &c.beyond: isGiven && !isShown, &c.misled: isMisled} {
		if holds {
			*count++
		}
	}
}

func hasKey(leaves map[string]string, path string) bool {
	_, has := leaves[path]
	return has
}

// isMisplaced reports whether gdb has a wrong value too. That is whatever lies in the place, and may differ from run to run.
func isMisplaced(truth, seen map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(seen)), func(path string) bool { return seen[path] != truth[path] && seen[path] != "main." })
}
