package events

import (
	"fmt"
	"strings"
	"syscall"

	"sonde/lang/diag"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/report"
)

func (d *Dispatcher) notify(notice *report.Notice) {
	if notice.Call == report.Errorf {
		d.Errors++
	} else if d.options.NoWarnings {
		return
	}
	d.output.Put(notice, len(notice.Message)+len(notice.Diagnostic))
}

func noticeAt(call report.Call, span diag.Span, message string) *report.Notice {
	n := &report.Notice{Call: call, Message: message}
	if span.File != nil {
		n.Script = span.File.Name
		n.Line, n.Column = span.File.Position(span.Start)
	}
	return n
}

// messageNotice is for errorf and warnf. The script's own message does not quote the call that made it.
func messageNotice(call report.Call, span diag.Span, message string) *report.Notice {
	n, severity := noticeAt(call, span, message), diag.Warning
	if call == report.Errorf {
		severity = diag.Error
	}
	n.Diagnostic = fmt.Sprintf("%s: %s: %s", span, severity, strings.TrimSuffix(message, "\n"))
	if span.Site != nil {
		n.Diagnostic += "\n" + (&diag.Diagnostic{Severity: severity, Span: *span.Site, Message: "expanded from"}).Error()
	}
	return n
}

// A fault is something that one place in the script could not do.
type fault struct {
	span          diag.Span
	message, hint string
	// helper names the kernel's helper that failed, if one did, and code is its result.
	helper string
	code   int64
	// lost is the number of updates or runs that it cost, if it is known to cost any.
	lost uint64
	// times is how often it occurred, if the message says that.
	times uint64
}

func (f fault) notice() *report.Notice {
	n := noticeAt(report.Fault, f.span, f.message)
	n.Hint, n.Helper, n.Code, n.Count = f.hint, f.helper, f.code, max(f.lost, f.times)
	n.Lost = f.lost
	warning := &diag.Diagnostic{Severity: diag.Warning, Span: f.span, Message: strings.TrimSuffix(f.message, "\n"), Hint: f.hint}
	if f.helper != "" {
		n.Message = output.Strerror(syscall.Errno(-f.code))
		warning.Message += fmt.Sprintf("\nAdditional Info - helper: %s, retcode: %d", f.helper, f.code)
	}
	if f.lost > 0 {
		warning.Message += fmt.Sprintf("\nLost %d updates", f.lost)
	}
	n.Diagnostic = warning.Error()
	return n
}
