package sinks

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
	"time"

	"sonde/runtime/internal/report"
)

// A recorder is a sink, and what it has written.
type recorder struct {
	t                 testing.TB
	sink              Sink
	buffer            *bufio.Writer
	results, messages bytes.Buffer
}

func record(t testing.TB, format string, reports ...report.Report) *recorder {
	t.Helper()
	f, err := Named(format)
	if err != nil {
		t.Fatal(err)
	}
	r := &recorder{t: t}
	r.buffer = bufio.NewWriter(&r.results)
	r.sink = f.Open(Streams{Results: r.buffer, Messages: &r.messages})
	return r.write(reports...)
}

func (r *recorder) write(reports ...report.Report) *recorder {
	for _, each := range reports {
		r.sink.Write(each)
	}
	return r
}

// window ends one, and returns its results.
func (r *recorder) window() string {
	r.t.Helper()
	if err := r.sink.EndWindow(); err != nil {
		r.t.Fatal(err)
	}
	r.buffer.Flush()
	defer r.results.Reset()
	return r.results.String()
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func str(text string) report.String { return report.String{Text: text} }

// stackOf takes the functions from the outermost. All are at one offset in one program.
func stackOf(functions ...string) *report.Stack {
	stack := &report.Stack{Frames: make([]*report.Frame, len(functions))}
	for i, name := range functions {
		stack.Frames[len(functions)-1-i] = &report.Frame{Line: report.Line{Function: name}, Offset: 4, Mapping: report.Mapping{Path: "/bin/app", BuildID: "ab12"}}
	}
	return stack
}

func stackMap(name string) *report.Schema {
	return &report.Schema{Name: name, Unit: "count", Keys: []report.Key{{Kind: report.UserStackKey}}}
}

func pathOf(weight int64, functions ...string) report.Row {
	return report.Row{Key: stackOf(functions...), Value: report.Int(weight)}
}

func mapOf(schema *report.Schema, start int64, rows ...report.Row) *report.Map {
	return &report.Map{Schema: schema, Start: time.Unix(start, 0), Rows: rows}
}

// mixedProfile has a label, frames of every kind, an inlined function and a truncated stack.
func mixedProfile() *report.Map {
	schema := &report.Schema{Name: "@wait_us", Unit: "microseconds", Keys: []report.Key{{Name: "comm"}, {Kind: report.UserStackKey}, {Kind: report.KernelStackKey}}}
	user := &report.Stack{Truncated: "why", Frames: []*report.Frame{
		{Mapping: report.Mapping{Path: "/lib/libc.so.6"}, FileOffset: 0x24, Start: 0x20},
		{Kind: report.Interpreted, Line: report.Line{Function: "handle", File: "app.py", Number: 7}},
		{
			Line: report.Line{Function: "main", File: "a.c", Number: 9}, Inlined: []report.Line{{Function: "helper", File: "a.h", Number: 5}},
			Mapping: report.Mapping{Path: "/bin/app", BuildID: "ab12"}, FileOffset: 0x1139,
		},
	}}
	kernel := &report.Stack{Frames: []*report.Frame{{Kind: report.Kernel, Line: report.Line{Function: "vfs_read"}, Address: 0xffff10}}}
	return mapOf(schema, 0,
		report.Row{Key: report.Tuple{str("idle"), user, kernel}, Value: report.Uint(0)},
		report.Row{Key: report.Tuple{str("bare"), &report.Stack{}, &report.Stack{}}, Value: report.Uint(2)},
		report.Row{Key: report.Tuple{str("a;\033"), user, kernel}, Value: report.Uint(30)})
}

func TestEachFormatIsFoundByItsNameAndExtensions(t *testing.T) {
	for _, f := range formats {
		if found, err := Named(f.Name); found != f {
			t.Errorf("%s: found %v, %v", f.Name, found, err)
		}
		for _, extension := range f.Extensions {
			if found, err := ForFile("dir.json/OUT" + strings.ToUpper(extension)); found != f {
				t.Errorf("%s: found %v, %v", extension, found, err)
			}
		}
	}
	if found, _ := ForFile("out.txt"); found != Default {
		t.Errorf("an unknown extension gave %v", found)
	}
	if _, err := ForFile("out.svg"); err == nil {
		t.Error("SVG was accepted")
	}
}

func TestStacksOnlyFormatsMakeMessagesOfTheRest(t *testing.T) {
	for _, f := range formats {
		if !f.StacksOnly {
			continue
		}
		cut := mapOf(stackMap("@"), 0, pathOf(1, "main"))
		cut.Omitted = 2
		r := record(t, f.Name, &report.Text{Text: []byte("line\n")}, report.Lost{Events: 3}, report.Ending{}, cut,
			mapOf(&report.Schema{Name: "@n"}, 0, report.Row{Value: report.Int(5)}))
		expect(t, r.messages.String(), "line\nLost 3 events\n@: 2 smaller rows left out by --top\n@n: 5\n")
	}
}
