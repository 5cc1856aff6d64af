package session

// What the user asks for at a prompt reaches them, wherever the results go and however many there are.

import (
	"io"
	"os"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang/probe"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/sinks"
)

const replyRingName = "sonde_replies"

// prepareReplies makes replies of what a bare unit prints. Live probes may keep the ring full, so
// its events get another. Those about maps and exit stay, since they need their order and are never lost.
func (o *runOutput) prepareReplies(u *Unit) (err error) {
	if !o.options.Interactive || !u.isBare() {
		return nil
	}
	o.events.ReplyWith(u.plan, o.replies())
	isControl := func(event *plan.Event) bool { return event.Missed != nil }
	if !o.units.any((*Unit).Lasts) || slices.ContainsFunc(u.plan.Events, isControl) {
		return nil
	}
	if o.replyRing == nil {
		if o.replyRing, err = openRing(o.kernel.loader, replyRingName, o.ring.Size(), o.wakeups.wake); err != nil {
			return err
		}
	}
	for _, program := range u.plan.Programs {
		for i, instruction := range program.Spec.Instructions {
			if instruction.Reference() == plan.Ring {
				program.Spec.Instructions[i] = instruction.WithReference(replyRingName)
			}
		}
	}
	return nil
}

// stdoutFormat returns the format that standard output must keep to.
func (o *runOutput) stdoutFormat() *sinks.Format {
	if o.options.Output != "" {
		return sinks.Default
	}
	return o.options.format
}

// replies returns where values reach the user, wherever the results go. In a stream of JSON they are records.
func (o *runOutput) replies() output.Destination {
	stream, format := os.Stdout, o.stdoutFormat()
	if format.IsExclusive() {
		stream, format = os.Stderr, sinks.Default
	}
	return output.Destination{Writer: o.options.Replies(stream), Format: format, Terminal: diagnostics.IsTerminal(stream)}
}

// notes returns the writer for what a prompt's own commands say.
func (o *runOutput) notes() io.Writer {
	if o.stdoutFormat().IsText() {
		return o.options.Replies(os.Stdout)
	}
	return o.options.Replies(os.Stderr)
}

// isBare reports whether the unit was written as statements or an expression, with no probe around them.
func (u *Unit) isBare() bool {
	return len(u.checked.Probes) == 1 && u.checked.Probes[0].Kind == probe.Begin &&
		!strings.EqualFold(u.checked.Probes[0].Targets[0].Span.Text(), string(probe.Begin))
}
