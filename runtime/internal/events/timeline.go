package events

import (
	"time"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
)

func (d *Dispatcher) originOf(event *plan.Event, record []byte) report.Origin {
	origin := values.Of(event.Origin.Type, record[event.Origin.Offset:])
	now := origin.Member(0).Word()
	return report.Origin{
		Time: d.decoder.Time(types.BootClock, now), SinceBoot: time.Duration(now),
		PID: uint32(origin.Member(1).Word()), TID: uint32(origin.Member(2).Word()),
		Thread: string(origin.Member(3).Contents()), Process: string(origin.Member(4).Contents()),
	}
}

// withOrigin has a timeline told where the reports of an event come from.
func (d *Dispatcher) withOrigin(event *plan.Event, perform func(record []byte)) func(record []byte) {
	return func(record []byte) {
		d.output.Put(d.originOf(event, record), 0)
		perform(record)
	}
}

func (d *Dispatcher) span(event *plan.Event, record []byte) {
	span := &report.Span{End: d.originOf(event, record), Name: string(d.decoder.AppendText(d.text[:0], argument(event, 0, record), report.Style{}))}
	// A start of zero is what a map gives for a key that it lacks.
	start, end := argument(event, 1, record).Member(0).Word(), argument(event, 1, record).Member(1).Word()
	if start == 0 || start > end {
		d.notify(fault{span: event.Span, message: "The span's start is zero, or is later than its end, so it is left out", hint: "The start must be an earlier value of nsecs."}.notice())
		return
	}
	span.Duration, span.End.SinceBoot, span.End.Time = time.Duration(end-start), time.Duration(end), d.decoder.Time(types.BootClock, end)
	details := argument(event, 2, record)
	for i, field := range details.Type.Fields() {
		span.Details = append(span.Details, report.Field{Name: field.Name, Value: d.decoder.Decode(details.Member(i))})
	}
	d.output.Put(span, report.SizeOf(span.Details))
	if also := d.options.Spans; also != nil {
		also(span)
	}
}
