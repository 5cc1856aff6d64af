package events

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/strftime"
	"sonde/runtime/internal/values"
)

// compile returns what performs an event, with all that does not depend on the record done.
func (d *Dispatcher) compile(event *plan.Event) (func(record []byte), error) {
	switch event.Action {
	case plan.Printf:
		template, err := d.decoder.Compile(event.Format, event.Args, d.output.TextStyle())
		if also := d.options.Printf; also != nil {
			return func(record []byte) {
				d.emit(report.Printf, template.Append(d.text[:0], record))
				also(d.text)
			}, err
		}
		return func(record []byte) { d.emit(report.Printf, template.Append(d.text[:0], record)) }, err
	case plan.Errorf:
		return d.compileMessage(event, report.Errorf)
	case plan.Warnf:
		return d.compileMessage(event, report.Warnf)
	case plan.System:
		template, err := d.decoder.Compile(event.Format, event.Args, report.Style{})
		return func(record []byte) { d.output.System(template.Command(record)) }, err
	case plan.Cat:
		template, err := d.decoder.Compile(event.Format, event.Args, report.Style{})
		cat := &output.Cat{Limit: d.options.Settings.MaxCatBytes, Quiet: d.options.NoWarnings}
		return func(record []byte) { d.output.Cat(cat, string(template.Append(nil, record))) }, err
	case plan.Exit, plan.PrintMap, plan.ClearMap, plan.ZeroMap:
		return func(record []byte) { d.control(event, argument(event, 0, record).Word()) }, nil
	case plan.Print:
		if style := d.output.TextStyle(); d.output.Results.Format.IsText() { // Decoding would double the cost of the same line.
			return func(record []byte) {
				d.emit(report.Printf, append(d.decoder.AppendText(d.text[:0], argument(event, 0, record), style), '\n'))
			}, nil
		}
		return func(record []byte) { d.printValue(event, record) }, nil
	case plan.PrintRow:
		return func(record []byte) { d.printRow(event, record) }, nil
	case plan.Time:
		return func([]byte) { d.emit(report.Time, strftime.Append(d.text[:0], event.Format, time.Now())) }, nil
	case plan.Join:
		return func(record []byte) { d.join(event, record) }, nil
	case plan.Span:
		return func(record []byte) { d.span(event, record) }, nil
	case plan.Commit:
		return func(record []byte) { d.held.committed = d.held.take(argument(event, 0, record).Word()) }, nil
	case plan.Discard:
		return func(record []byte) { d.held.take(argument(event, 0, record).Word()) }, nil
	case plan.Fault:
		return func(record []byte) { d.fault(event, record) }, nil
	case plan.Unwatch:
		return func(record []byte) { d.options.Unwatch(argument(event, 0, record).Word()) }, nil
	case plan.Packet:
		capture, err := d.output.OpenCapture(event.Format)
		return func(record []byte) {
			when := d.decoder.Time(types.BootClock, argument(event, 0, record).Word())
			d.output.Packet(capture, when, int(argument(event, 1, record).Word()), argument(event, 2, record).Contents())
		}, err
	}
	return nil, fmt.Errorf("no action has the number %d", event.Action)
}

func (d *Dispatcher) compileMessage(event *plan.Event, call report.Call) (func(record []byte), error) {
	style := report.Style{Terminal: d.output.MessagesTerminal && !d.output.Results.Format.Records}
	template, err := d.decoder.Compile(event.Format, event.Args, style)
	return func(record []byte) { d.notify(messageNotice(call, event.Span, string(template.Append(nil, record)))) }, err
}

func argument(event *plan.Event, i int, record []byte) values.Value {
	return values.Of(event.Args[i].Type, record[event.Args[i].Offset:])
}

func (d *Dispatcher) printValue(event *plan.Event, record []byte) {
	if layout := d.decoder.Layout(event.Args[0].Type); layout != nil {
		d.output.PutPacked(layout, record[event.Args[0].Offset:][:layout.Size])
		return
	}
	r := d.printOf(event, record)
	d.output.Put(r, report.SizeOf(r.Value))
}

func (d *Dispatcher) printOf(event *plan.Event, record []byte) report.Print {
	return report.Print{Value: d.decoder.Decode(argument(event, 0, record))}
}

// emit queues text, and keeps its memory for the next event.
func (d *Dispatcher) emit(call report.Call, text []byte) {
	d.output.PutText(call, text)
	d.text = text
}

func (d *Dispatcher) fault(event *plan.Event, record []byte) {
	f := fault{span: event.Span, message: event.Format, helper: event.Helper}
	if len(event.Args) > 0 {
		f.code = int64(argument(event, 0, record).Word())
		f.message = cmp.Or(event.Format, output.Strerror(syscall.Errno(-f.code)))
	}
	d.notify(f.notice())
}

func (d *Dispatcher) join(event *plan.Event, record []byte) {
	count, strings := argument(event, 0, record).Word(), argument(event, 1, record)
	text := report.Brackets{Comma: event.Format}.Join(d.text[:0], int(min(count, uint64(strings.Len()))), func(dst []byte, i int) []byte {
		return d.decoder.AppendText(dst, strings.Member(i), d.output.TextStyle())
	})
	if count > uint64(strings.Len()) {
		text = append(append(text, event.Format...), d.options.Settings.StrTruncTrailer...)
	}
	d.emit(report.Join, text)
}
