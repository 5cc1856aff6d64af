package output

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/child"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/strftime"
	"sonde/runtime/internal/values"
)

// compile returns what performs an event, with all that does not depend on the record done.
func (p *Printer) compile(event *plan.Event) (func(record []byte), error) {
	switch event.Action {
	case plan.Printf, plan.Errorf, plan.Warnf, plan.System, plan.Cat:
		return p.compileFormatted(event)
	case plan.Exit, plan.PrintMap, plan.ClearMap, plan.ZeroMap:
		return func(record []byte) { p.control(event, argument(event, 0, record).Word()) }, nil
	case plan.Print:
		return func(record []byte) { p.writer.Value(argument(event, 0, record)) }, nil
	case plan.PrintRow:
		return func(record []byte) { p.writer.Map(maps.OneRow(event.Map, record[event.Args[0].Offset:], event.Div)) }, nil
	case plan.Time:
		return func([]byte) { p.emit(plan.Time, strftime.Append(p.text[:0], event.Format, time.Now())) }, nil
	case plan.Join:
		return func(record []byte) { p.join(event, record) }, nil
	case plan.Fault:
		return func(record []byte) { p.fault(event, record) }, nil
	case plan.Unwatch:
		return func(record []byte) { p.options.Unwatch(argument(event, 0, record).Word()) }, nil
	case plan.Packet:
		return p.compilePacket(event)
	}
	return nil, fmt.Errorf("no action has the number %d", event.Action)
}

func (p *Printer) compileFormatted(event *plan.Event) (func(record []byte), error) {
	template, err := p.renderer.Compile(event.Format, event.Args)
	switch event.Action {
	case plan.Printf:
		return func(record []byte) { p.emit(plan.Printf, template.Append(p.text[:0], record)) }, err
	case plan.System:
		return func(record []byte) {
			if !p.hurry.skips() {
				p.system(template.Command(record).Prepare())
			}
		}, err
	case plan.Cat:
		return p.compileCat(func(record []byte) string { return template.Text(record, false) }), err
	}
	return func(record []byte) {
		message := template.Text(record, p.options.StderrTerminal && p.options.Format != formats.JSON)
		p.notify(&formats.Notice{Action: event.Action, Span: event.Span, Message: message})
	}, err
}

func argument(event *plan.Event, i int, record []byte) values.Value {
	return values.Of(event.Args[i].Type, record[event.Args[i].Offset:])
}

// emit writes text, and keeps its memory for the next event.
func (p *Printer) emit(action plan.Action, text []byte) {
	p.writer.Text(action, text)
	p.text = text
}

func (p *Printer) notify(notice *formats.Notice) {
	if notice.Action == plan.Errorf {
		p.errors++
	} else if p.options.NoWarnings {
		return
	}
	p.writer.Notice(notice)
}

func (p *Printer) fault(event *plan.Event, record []byte) {
	notice := &formats.Notice{Action: plan.Fault, Span: event.Span, Message: event.Format, Helper: event.Helper}
	if len(event.Args) > 0 {
		notice.Code = int64(argument(event, 0, record).Word())
		notice.Message = cmp.Or(event.Format, formats.Strerror(syscall.Errno(-notice.Code)))
	}
	p.notify(notice)
}

func (p *Printer) join(event *plan.Event, record []byte) {
	count, strings := argument(event, 0, record).Word(), argument(event, 1, record)
	text := p.text[:0]
	for i := range int(min(count, uint64(strings.Len()))) {
		if i > 0 {
			text = append(text, event.Format...)
		}
		text = p.renderer.AppendText(text, strings.Member(i))
	}
	if count > uint64(strings.Len()) {
		text = append(append(text, event.Format...), p.options.Settings.StrTruncTrailer...)
	}
	p.emit(plan.Join, text)
}

func (p *Printer) system(command *exec.Cmd) {
	p.fail(p.streams.Results.Flush()) // the command may take long, or write to the same place
	text, err := child.Output(command, p.options.Stderr)
	if err == nil || len(text) > 0 {
		p.writer.Text(plan.System, text)
	}
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.Exited() {
		p.streams.Messagef("ERROR: command exited with code %d", exit.ExitCode())
	} else if err != nil {
		p.streams.Messagef("ERROR: command failed: %v", err)
	}
}
