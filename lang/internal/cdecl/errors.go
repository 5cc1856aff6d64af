package cdecl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"modernc.org/cc/v4"

	"sonde/lang/diag"
)

const (
	maxErrors      = 10
	maxMemberBytes = 1 << 31
)

// checkMembers refuses the members that cc lets through and a compiler would not. Its error reads like cc's.
func checkMembers(ast *cc.AST) error {
	var lines []string
	for _, t := range compounds(ast) {
		seen := map[string]bool{}
		for i := range t.NumFields() {
			f := t.FieldByIndex(i)
			if f.Declarator() == nil {
				continue
			}
			fault := memberFault(f, i+1 == t.NumFields() || t.Kind() == cc.Union)
			if seen[f.Name()] {
				fault = "is declared twice"
			}
			if seen[f.Name()] = true; fault != "" {
				lines = append(lines, fmt.Sprintf("%v: field '%s' %s", f.Declarator().NameTok().Position(), f.Name(), fault))
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n"))
}

func memberFault(f *cc.Field, last bool) string {
	t, count := f.Type(), float64(1)
	for array, ok := t.(*cc.ArrayType); ok; array, ok = t.(*cc.ArrayType) {
		switch {
		case array.IsVLA():
			return "has a length that is not a constant"
		case array.Len() < 0 && !last:
			return "has no length, and is not the last"
		}
		t, count = array.Elem(), count*float64(max(1, array.Len()))
	}
	switch {
	case t.Kind() == cc.Void:
		return "has incomplete type 'void'"
	case tagged(t) != "" && t.IsIncomplete():
		return "has incomplete type '" + tagged(t) + "'"
	case count*float64(t.Size()) > maxMemberBytes:
		return fmt.Sprintf("is larger than the limit of %d bytes", maxMemberBytes)
	case f.IsBitfield() && (!cc.IsIntegerType(f.Type()) || f.ValueBits() > 8*t.Size()):
		return "needs an integer type that holds its bits"
	}
	return ""
}

// diagnostics turns cc's error, which is lines of "file:line:column: message", into ours.
// unknown is the words that stand where a type should, and are none.
func (r *reader) diagnostics(err error, unknown []string) diag.List {
	if r.refusal != nil {
		return diag.List{r.refusal}
	}
	position := regexp.MustCompile(`([^\s][^:]*):(\d+):(\d+):? ?`)
	// These are positions in cc's own source and in texts that the user never sees, and notes to cc's authors.
	internals := regexp.MustCompile(`^TODO.*|(, previous declaration)? at \S+:\d+:\d+.*| \(\w+\.go:.*|:$`)
	var list diag.List
	for line := range strings.Lines(err.Error()) {
		span, message := *r.piece, strings.TrimSpace(line)
		if at := position.FindStringSubmatch(message); at != nil {
			span, message = r.locate(at[1], at[2], at[3]), strings.TrimPrefix(message, at[0])
		}
		if message = internals.ReplaceAllString(message, ""); message == "" {
			message = "this declaration cannot be read"
		}
		d := diag.Errorf(span, "%s", message)
		explain(d, unknown)
		list = append(list, d)
		// What follows a syntax error is its consequence.
		if len(list) == maxErrors || strings.HasPrefix(message, "unexpected") {
			break
		}
	}
	return list
}

// explain rewords a syntax error that comes of an unknown type, and says where to get what is missing.
func explain(d *diag.Diagnostic, unknown []string) {
	if strings.HasPrefix(d.Message, "include file not found") {
		d.Hint = "add its folder with -I, or for the kernel's headers set BPFTRACE_KERNEL_SOURCE"
	}
	if !strings.HasPrefix(d.Message, "unexpected") {
		return
	}
	if r, _ := utf8.DecodeRuneInString(d.Span.Text()); diag.Pasted[r] != "" {
		d.Message, d.Hint = fmt.Sprintf("invalid character %U, %s", r, diag.Pasted[r]), "retype it in plain ASCII"
		return
	}
	text := d.Span.File.Text[:d.Span.End]
	start := strings.LastIndexAny(text[:d.Span.Start], ";{}") + 1
	for _, at := range regexp.MustCompile(`\w+`).FindAllStringIndex(text[start:], -1) {
		if word := text[start+at[0] : start+at[1]]; slices.Contains(unknown, word) {
			d.Span.Start, d.Span.End = start+at[0], start+at[1]
			d.Message = "unknown type name '" + word + "'"
			d.Hint = "define it, or include the header that does"
			return
		}
	}
}

// locate returns the word at a position of cc's. One in a text of our own gives the piece being read.
func (r *reader) locate(name, line, column string) diag.Span {
	from := r.headers[name]
	if _, digits, ok := strings.Cut(name, pieceMark); ok {
		if i, err := strconv.Atoi(digits); err == nil && i < len(r.pieces) {
			from = &source{span: r.pieces[i]}
		}
	}
	if from == nil {
		return *r.piece
	}
	lines, _ := strconv.Atoi(line) // The pattern has only digits.
	columns, _ := strconv.Atoi(column)
	rest := from.span.Text()
	for n := lines - from.added; n > 1 && rest != ""; n-- {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	rest = rest[min(len(rest), max(0, columns-1)):]
	span := from.span
	span.Start = span.End - len(rest)
	span.End = span.Start + len(regexp.MustCompile(`^(\w+|<[^>\n]+>|"[^"\n]+"|.)?`).FindString(rest))
	return span
}
