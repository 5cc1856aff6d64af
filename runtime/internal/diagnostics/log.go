// Package diagnostics writes what sonde says about a run, apart from its results: warnings,
// the notes of -v, progress, and the dumps of -d.
package diagnostics

import (
	"fmt"
	"io"

	"sonde/lang/diag"
	"sonde/runtime/internal/report"
)

// A Log may be used from any goroutine, if Stderr can.
type Log struct {
	Stderr                     io.Writer
	Quiet, Verbose, NoWarnings bool
	*Dumps

	progress progressLine
}

// Warn gives a warning, which may quote a traced file's path or symbols.
func (l *Log) Warn(warning *diag.Diagnostic) {
	if !l.NoWarnings {
		l.Sayf("%s", report.AppendEscaped(nil, []byte(warning.Error()), "\n\t"))
	}
}

// Warnf gives a warning of one line.
func (l *Log) Warnf(format string, args ...any) {
	l.Warn(diag.Warnf(diag.Span{}, "%s", report.Printable(fmt.Sprintf(format, args...))))
}

// Notef gives a line that only -v asks for.
func (l *Log) Notef(format string, args ...any) {
	if l.Verbose {
		l.Sayf("%s", report.Printable(fmt.Sprintf(format, args...)))
	}
}

// Sayf gives a line whatever the flags are. The caller escapes any traced text.
func (l *Log) Sayf(format string, args ...any) {
	l.progress.without(func() { fmt.Fprintln(l.Stderr, fmt.Sprintf(format, args...)) })
}
