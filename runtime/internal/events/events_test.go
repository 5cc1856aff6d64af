package events

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/sinks"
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

func newDispatcher(t testing.TB, results io.Writer, formatName string, events ...*plan.Event) *Dispatcher {
	t.Helper()
	format, err := sinks.Named(formatName)
	if err != nil {
		t.Fatal(err)
	}
	for i, e := range events {
		e.ID = uint32(i)
	}
	queue := output.NewQueue(output.Options{Results: output.Destination{Writer: results, Format: format}, Messages: io.Discard})
	d := NewDispatcher(Options{Settings: config.Default()}, queue)
	if err := d.Add(&plan.Unit{Events: events, Texts: []string{"%F %T"}}); err != nil {
		t.Fatal(err)
	}
	return d
}

func line() (*plan.Event, []byte) {
	e := event(plan.Printf, "%-8d %-16s %lu event\n", types.Uint32, types.StringOf(16), types.Uint64)
	return e, append(make([]byte, plan.HeaderSize), "\x01\x02\x00\x00load\x00-----------\x01\x02\x03\x04\x05\x06\x00\x00"...)
}

func TestPrintedLinesDoNotAllocate(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		out := bytes.NewBuffer(make([]byte, 0, 1<<20))
		e, record := line()
		d := newDispatcher(t, out, format, e)
		n := testing.AllocsPerRun(100, func() {
			d.handle(record)
			d.output.Sync()
		})
		if n != 0 {
			t.Errorf("%s: %v allocations for each line", format, n)
		}
		if err := d.output.Err(); err != nil || bytes.Count(out.Bytes(), []byte("513      load             6618611909121 event")) != 101 {
			t.Errorf("%s: %v, %.100q", format, err, out.String())
		}
	}
}

func TestPrintedTuplesDoNotAllocateAsJSON(t *testing.T) {
	const events = 100
	out := bytes.NewBuffer(make([]byte, 0, 1<<20))
	printf, text := line()
	d := newDispatcher(t, out, "json", printf, event(plan.Print, "", types.TupleOf(types.Int16, types.StringOf(4))))
	tuple := append(make([]byte, plan.HeaderSize), "\x00\xfeab\x00-"...)
	tuple[0] = 1
	n := testing.AllocsPerRun(1, func() {
		out.Reset()
		for i := range byte(events) {
			tuple[plan.HeaderSize] = i
			d.handle(text)
			d.handle(tuple)
		}
		d.output.Sync()
	})
	if n > 1 {
		t.Errorf("%v allocations for one batch", n)
	}
	var want []byte
	for i := range events {
		want = append(want, `{"type": "printf", "data": "513      load             6618611909121 event\n"}`...)
		want = fmt.Appendf(want, "\n"+`{"type": "value", "data": [%d,"ab"]}`+"\n", i-512)
	}
	if !bytes.Equal(out.Bytes(), want) {
		t.Errorf("got %.300q", out.String())
	}
}

func BenchmarkPrintedLine(b *testing.B) {
	e, record := line()
	d := newDispatcher(b, io.Discard, "text", e)
	for b.Loop() {
		if d.handle(record); d.output.Full() {
			d.output.Wait()
		}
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
		d := newDispatcher(t, &out, "json", events...)
		d.handle(record)
		if d.output.Sync(); d.output.Err() == nil && (!json.Valid(out.Bytes()) || bytes.Count(out.Bytes(), []byte("\n")) != 1) {
			t.Errorf("got %q", out.String())
		}
	})
}
