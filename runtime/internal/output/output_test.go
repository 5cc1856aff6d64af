package output

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/formats"
)

// event lays out arguments of the given types.
func event(action plan.Action, format string, args ...*types.Type) *plan.Event {
	e := &plan.Event{Action: action, Format: format, Size: plan.HeaderSize}
	for _, t := range args {
		e.Args = append(e.Args, plan.Arg{Offset: e.Size, Type: t})
		e.Size += t.Size
	}
	return e
}

func newPrinter(t testing.TB, options Options, events ...*plan.Event) *Printer {
	t.Helper()
	options.Settings, options.Stderr = config.Default(), io.Discard
	for i, e := range events {
		e.ID = uint32(i)
	}
	p := New(options)
	t.Cleanup(func() { p.Close() })
	if err := p.Add(&plan.Unit{Events: events, Texts: []string{"%F %T"}}); err != nil {
		t.Fatal(err)
	}
	return p
}

func line() (*plan.Event, []byte) {
	e := event(plan.Printf, "%-8d %-16s %lu event\n", types.Uint32, types.StringOf(16), types.Uint64)
	return e, append(make([]byte, plan.HeaderSize), "\x01\x02\x00\x00load\x00-----------\x01\x02\x03\x04\x05\x06\x00\x00"...)
}

func TestPrintedLinesDoNotAllocate(t *testing.T) {
	for _, format := range []formats.Name{formats.Text, formats.JSON} {
		var out bytes.Buffer
		e, record := line()
		p := newPrinter(t, Options{Stdout: &out, Format: format}, e)
		if n := testing.AllocsPerRun(100, func() { p.Handle(record) }); n != 0 {
			t.Errorf("%s: %v allocations for each line", format, n)
		}
		if err := p.Flush(); err != nil || bytes.Count(out.Bytes(), []byte("513      load             6618611909121 event")) != 101 {
			t.Errorf("%s: %v, %.100q", format, err, out.String())
		}
	}
}

func BenchmarkPrintedLine(b *testing.B) {
	e, record := line()
	p := newPrinter(b, Options{Stdout: io.Discard}, e)
	for b.Loop() {
		p.Handle(record)
	}
}

func TestWriteErrorEndsTheRun(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, buffering := range []Buffering{None, Line, Full} {
		e, record := line()
		p := newPrinter(t, Options{Stdout: full, Buffering: buffering}, e)
		for range bufferSize {
			p.Handle(record)
		}
		if p.Flush() == nil {
			t.Errorf("%s: no error", buffering)
		}
	}
}

func TestPacketsMakeACaptureFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	p := newPrinter(t, Options{Stdout: io.Discard}, event(plan.Packet, path, types.Uint64, types.Uint64, types.BufferOf(4)))
	record := binary.NativeEndian.AppendUint64(make([]byte, plan.HeaderSize+8), 1500)
	p.Handle(append(binary.NativeEndian.AppendUint32(record, 3), "abcd"...))
	if err := p.Finish(); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	header, rest := "\x4d\x3c\xb2\xa1\x02\x00\x04\x00", "\x03\x00\x00\x00\xdc\x05\x00\x00abc"
	if err != nil || len(got) != 24+16+3 || string(got[:8]) != header || got[20] != rawIP || string(got[32:]) != rest {
		t.Errorf("got %q, %v", got, err)
	}
}

// Whatever a record holds, it gives one line of valid JSON, or an error.
func FuzzRecord(f *testing.F) {
	record := types.RecordOf(types.Field{Name: "at", Type: types.TimestampType}, types.Field{Name: "to", Type: types.InetType})
	events := []*plan.Event{
		event(plan.Printf, "%5s %c %#lx %rh %gr", types.StringOf(9), types.Uint8, types.Int64, types.BufferOf(7), types.Uint32),
		event(plan.Errorf, "%s", types.StringOf(8)),
		event(plan.Print, "", types.TupleOf(record, types.MACType, types.BufferOf(3), types.BoolType)),
		event(plan.Join, ", ", types.Uint64, types.ArrayOf(types.StringOf(4), 3)),
		event(plan.Fault, "failed", types.Int64),
	}
	events[4].Helper = "probe_read"
	for id := range byte(len(events) + 1) {
		f.Add(append([]byte{id, 0, 0, 0}, bytes.Repeat([]byte{0xff, '"'}, 40)...))
	}
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, record []byte) {
		var out bytes.Buffer
		p := newPrinter(t, Options{Stdout: &out, Format: formats.JSON}, events...)
		p.Handle(record)
		if err := p.Flush(); err == nil && (!json.Valid(out.Bytes()) || bytes.Count(out.Bytes(), []byte("\n")) != 1) {
			t.Errorf("got %q", out.String())
		}
	})
}
