package sinks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"sonde/runtime/internal/report"
)

func readPprof(t *testing.T, written string) *profile.Profile {
	t.Helper()
	p, err := profile.ParseData([]byte(written))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPprofHasUnitsLabelsLinesAndMappings(t *testing.T) {
	p := readPprof(t, record(t, "pprof", mixedProfile()).window())
	var got strings.Builder
	fmt.Fprintln(&got, p.SampleType[0].Type, p.SampleType[0].Unit, p.Mapping[0].File)
	for _, s := range p.Sample {
		fmt.Fprintln(&got, s.Value, s.Label)
		for _, l := range s.Location {
			if l.Mapping != nil {
				fmt.Fprintf(&got, " %s(%s)+%#x", l.Mapping.File, l.Mapping.BuildID, l.Address)
			}
			for _, line := range l.Line {
				fmt.Fprintf(&got, " %s@%s:%d", line.Function.Name, line.Function.Filename, line.Line)
			}
			fmt.Fprintln(&got)
		}
	}
	expect(t, got.String(), `wait_us microseconds /bin/app
[2] map[comm:[bare]]
 [no stack]@:0
[30] map[comm:[a;\x1b]]
 [kernel.kallsyms]()+0xffff10 vfs_read@:0
 /lib/libc.so.6()+0x24 [libc.so.6+0x20]@:0
 handle@app.py:7
 /bin/app(ab12)+0x1139 helper@a.h:5 main@a.c:9
 [truncated: why]@:0
`)
}

// totals lists the sample types of a profile, and the values of each sample's innermost function.
func totals(t *testing.T, written string) (list string) {
	t.Helper()
	p := readPprof(t, written)
	for _, kind := range p.SampleType {
		list += kind.Type + " "
	}
	for _, s := range p.Sample {
		list += fmt.Sprint(s.Location[0].Line[0].Function.Name, s.Value)
	}
	return list
}

func TestReportsAddUpUnlessOneIncludesTheOther(t *testing.T) {
	m := stackMap("@")
	r := record(t, "pprof", mapOf(m, 1, pathOf(1, "a")), mapOf(m, 1, pathOf(2, "a")), mapOf(m, 1), mapOf(m, 2, pathOf(10, "a"), pathOf(5, "b")))
	expect(t, totals(t, r.window()), "samples a[12]b[5]")
}

func TestEachWindowIsAWholeProfile(t *testing.T) {
	a, b, unused := stackMap("@a"), stackMap("@b"), stackMap("@unused")
	r := record(t, "pprof", report.Declared{Schema: a}, report.Declared{Schema: b}, report.Declared{Schema: unused}, mapOf(b, 1, pathOf(1, "x")))
	expect(t, totals(t, r.window()), "a b unused x[0 1 0]")
	r.write(mapOf(a, 2, pathOf(2, "y")), mapOf(b, 2, pathOf(4, "x")), report.Dropped{Schema: b}, report.Dropped{Schema: unused})
	expect(t, totals(t, r.window()), "a b y[2 0]x[0 4]")
	expect(t, totals(t, r.window()), "a ")
}
