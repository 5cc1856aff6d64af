package diag

import (
	"fmt"
	"strings"
)

// Severity says whether a diagnostic stops the script.
type Severity string

// The severities, spelt as they are printed.
const (
	Error   Severity = "ERROR"
	Warning Severity = "WARNING"
)

// Diagnostic is one message about a script.
type Diagnostic struct {
	Severity Severity
	Span     Span
	Message  string
	Hint     string // what to try; may be empty
}

// Errorf returns an error about the text at span.
func Errorf(span Span, format string, args ...any) *Diagnostic {
	return &Diagnostic{Severity: Error, Span: span, Message: fmt.Sprintf(format, args...)}
}

// Warnf returns a warning about the text at span.
func Warnf(span Span, format string, args ...any) *Diagnostic {
	return &Diagnostic{Severity: Warning, Span: span, Message: fmt.Sprintf(format, args...)}
}

// Hintf sets the hint and returns d.
func (d *Diagnostic) Hintf(format string, args ...any) *Diagnostic {
	d.Hint = fmt.Sprintf(format, args...)
	return d
}

// maxSites bounds the expansion sites shown, of which a runaway macro has hundreds.
const maxSites = 8

// Error renders d in full, without a final newline: the position and message,
// the underlined text, the hint, and each macro call that led there.
func (d *Diagnostic) Error() string {
	var out strings.Builder
	d.writePart(&out, d.Span, d.Message)
	if d.Hint != "" {
		fmt.Fprintf(&out, "HINT: %s\n", d.Hint)
	}
	shown := 0
	for site := d.Span.Site; site != nil; site = site.Site {
		if shown++; shown < maxSites || site.Site == nil {
			d.writePart(&out, *site, "expanded from")
		}
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func (d *Diagnostic) writePart(out *strings.Builder, span Span, message string) {
	if span.File == nil {
		fmt.Fprintf(out, "%s: %s\n", d.Severity, message)
		return
	}
	fmt.Fprintf(out, "%s: %s: %s\n%s", span, d.Severity, message, span.quote())
}

// List is the diagnostics of one script, in the order found.
type List []*Diagnostic

// Error renders every diagnostic, without a final newline.
func (l List) Error() string {
	parts := make([]string, len(l))
	for i, d := range l {
		parts[i] = d.Error()
	}
	return strings.Join(parts, "\n")
}

// Only returns the diagnostics of one severity.
func (l List) Only(severity Severity) List {
	var kept List
	for _, d := range l {
		if d.Severity == severity {
			kept = append(kept, d)
		}
	}
	return kept
}
