package probe

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"sonde/lang/diag"
	"sonde/lang/internal/literal"
)

// errForm stands for a message that lists the probe type's forms.
var errForm = errors.New("wrong form")

// Parse reads one probe, such as "uprobe:libc:malloc". A wildcard in the type,
// as in "*:vfs_read", gives an attach point for each type that fits.
// The error is a *diag.Diagnostic at span.
func Parse(text string, span diag.Span) ([]AttachPoint, error) {
	parts := split(text)
	if strings.Contains(parts[0], "*") {
		return parseAnyType(parts, span)
	}
	t, ok := Find(parts[0])
	if !ok {
		var names []string
		for _, t := range Types {
			names = append(names, string(t.Kind))
		}
		return nil, diag.Errorf(span, "Invalid probe type: %s", parts[0]).Suggest(parts[0], names)
	}
	ap := AttachPoint{Kind: t.Kind, Span: span}
	switch err := t.parse(&ap, parts[1:]); {
	case errors.Is(err, errForm) && t.Forms == nil:
		return nil, diag.Errorf(span, "%s probes take no arguments", t.Kind)
	case errors.Is(err, errForm):
		prefix := string(t.Kind) + ":"
		return nil, diag.Errorf(span, "Invalid %s probe: %s", t.Kind, text).Hintf("write %s", prefix+strings.Join(t.Forms, " or "+prefix))
	case err != nil:
		return nil, diag.Errorf(span, "Invalid %s probe: %v", t.Kind, err)
	}
	return []AttachPoint{ap}, nil
}

// parseAnyType tries the types that can be listed: those of programs if a path follows, else the kernel's.
func parseAnyType(parts []string, span diag.Span) ([]AttachPoint, error) {
	kinds := []Kind{Hardware, Software, Iter, Fentry, Kprobe, RawTracepoint, Tracepoint}
	if len(parts) > 1 && strings.Contains(parts[1], "/") {
		kinds = []Kind{Uprobe, USDT}
	}
	var points []AttachPoint
	for _, kind := range kinds {
		if !Match(parts[0], string(kind)) {
			continue
		}
		// Parts that the pattern leaves out match anything.
		for rest := slices.Clone(parts[1:]); len(rest) <= max(2, len(parts)-1); rest = append(rest, "*") {
			if ap := (AttachPoint{Kind: kind, Span: span}); kind.Type().parse(&ap, rest) == nil {
				points = append(points, ap)
				break
			}
		}
	}
	if points == nil {
		return nil, diag.Errorf(span, "No probe type matched for %s", parts[0])
	}
	return points, nil
}

// split cuts text at colons outside quotes, and removes the quotes.
func split(text string) []string {
	var parts []string
	var part strings.Builder
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == ':' && !quoted:
			parts = append(parts, part.String())
			part.Reset()
		case c == '\\' && quoted && i+1 < len(text):
			i++
			part.WriteByte(text[i])
		default:
			part.WriteByte(c)
		}
	}
	return append(parts, part.String())
}

// fill stores parts in the last len(parts) of fields. Those before the last `required` are optional.
func fill(parts []string, required int, fields ...*string) error {
	if len(parts) < required || len(parts) > len(fields) || required > 0 && slices.Contains(parts[len(parts)-required:], "") {
		return errForm
	}
	for i, part := range parts {
		*fields[len(fields)-len(parts)+i] = part
	}
	return nil
}

func parseBare(_ *AttachPoint, parts []string) error { return fill(parts, 0) }

func parseNamed(ap *AttachPoint, parts []string) error { return fill(parts, 1, &ap.Name) }

func parseInModule(ap *AttachPoint, parts []string) error { return fill(parts, 1, &ap.Group, &ap.Name) }

func parseSelf(ap *AttachPoint, parts []string) error {
	if len(parts) == 0 || parts[0] != "signal" {
		return errForm
	}
	return parseNamed(ap, parts[1:])
}

func parseThreads(ap *AttachPoint, parts []string) error {
	if len(parts) != 1 || !Match(parts[0], string(Begin)) && !Match(parts[0], string(End)) {
		return errForm
	}
	return parseNamed(ap, parts)
}

func parseTracepoint(ap *AttachPoint, parts []string) error {
	if len(parts) == 1 && strings.Contains(parts[0], "*") {
		parts = []string{parts[0], "*"}
	}
	return fill(parts, 2, &ap.Group, &ap.Name)
}

func parseTimer(ap *AttachPoint, parts []string) (err error) {
	var count string
	if err := fill(parts, 1, &ap.Unit, &count); err != nil {
		return err
	}
	if ap.Count, err = literal.Integer(count); err != nil {
		return err
	}
	if ap.Unit == "" { // a duration, which is in nanoseconds
		if ap.Count < 1000 {
			return errors.New("a period without a unit is in nanoseconds, and must be at least 1000")
		}
		ap.Unit, ap.Count = "us", ap.Count/1000
	}
	scale, known := unitNanoseconds[ap.Unit]
	switch {
	case !known && ap.Unit != "hz":
		return fmt.Errorf("%s is not a unit of time: use hz, s, ms or us", ap.Unit)
	case ap.Count == 0:
		return errors.New("the rate must be a positive integer")
	case known && ap.Count > math.MaxInt64/scale:
		return errors.New("the period is too long")
	}
	return nil
}

func parseCounter(ap *AttachPoint, parts []string) (err error) {
	if len(parts) == 2 {
		if parts[1] != "" && parts[1] != "*" {
			if ap.Count, err = literal.Integer(parts[1]); err != nil {
				return err
			}
		}
		parts = parts[:1]
	}
	return parseNamed(ap, parts)
}

func parseWatchpoint(ap *AttachPoint, parts []string) (err error) {
	var address, length string
	if err := fill(parts, 3, &address, &length, &ap.Mode); err != nil {
		return err
	}
	if ap.Address, err = literal.Integer(address); err != nil {
		return err
	}
	if !slices.Contains([]string{"1", "2", "4", "8"}, length) {
		return errors.New("the length must be 1, 2, 4 or 8")
	}
	ap.Length = int(length[0] - '0')
	if !slices.Contains([]string{"r", "w", "x", "rw", "wr"}, ap.Mode) {
		return errors.New("the mode must be r, w, rw or x")
	}
	return nil
}

// parsePlace splits Name into an address, or a function and an offset.
func parsePlace(ap *AttachPoint) (err error) {
	if address, err := literal.Integer(ap.Name); err == nil {
		ap.Name, ap.Address = "", address
		return nil
	}
	plus := strings.LastIndexByte(ap.Name, '+')
	if plus <= 0 || strings.Contains(ap.Name[:plus], "operator") && ap.Group == "cpp" {
		return nil
	}
	if rest := ap.Name[plus+1:]; ap.Kind != Kprobe && ap.Kind != Kretprobe && rest != "" && (rest[0] < '0' || rest[0] > '9') {
		return nil // It is part of the name, as in Rust's "dyn Any+Send".
	}
	if ap.Kind == Kretprobe || ap.Kind == Uretprobe {
		return errors.New("a return probe takes no offset")
	}
	ap.Offset, err = literal.Integer(ap.Name[plus+1:])
	ap.Name = ap.Name[:plus]
	return err
}

func parseKprobe(ap *AttachPoint, parts []string) error {
	if err := parseInModule(ap, parts); err != nil {
		return err
	}
	return parsePlace(ap)
}

func parseFentry(ap *AttachPoint, parts []string) error {
	if len(parts) == 3 && parts[0] == "bpf" {
		if parts[1] != "*" {
			id, err := literal.Integer(parts[1])
			if err != nil || id > math.MaxUint32 {
				return fmt.Errorf("%s is not a program id", parts[1])
			}
			ap.ProgramID = uint32(id)
		}
		parts = []string{parts[0], parts[2]}
	}
	return parseInModule(ap, parts)
}

// parseInFile reads [FILE:][GROUP:]NAME. Without a file, Path is empty and the host uses that of -p or -c.
func parseInFile(ap *AttachPoint, parts []string) error {
	if len(parts) > 1 {
		ap.Path, parts = parts[0], parts[1:]
	}
	return parseInModule(ap, parts)
}

// Inline is the Group of a uprobe on every copy of a function, those that were inlined too.
const Inline = "inline"

func parseUprobe(ap *AttachPoint, parts []string) error {
	if len(parts) > 1 && ap.Kind == Uprobe && strings.Contains(parts[0], "@") && parseSourceLine(ap, parts) {
		return nil
	}
	if len(parts) > 3 && (parts[1] == "cpp" || parts[1] == Inline && parts[2] != "") { // an unquoted name with :: in it
		parts = []string{parts[0], parts[1], strings.Join(parts[2:], ":")}
	} else if len(parts) > 3 && parts[2] == "" {
		parts = []string{parts[0], strings.Join(parts[1:], ":")}
	}
	if err := parseInFile(ap, parts); err != nil {
		return err
	}
	switch {
	case ap.Group == Inline && ap.Kind == Uretprobe:
		return errors.New("an inlined call has no return")
	case ap.Group == Inline:
		return nil
	case ap.Group != "" && ap.Group != "cpp":
		return fmt.Errorf("unsupported language: %s", ap.Group)
	}
	return parsePlace(ap)
}

func parseSourceLine(ap *AttachPoint, parts []string) bool {
	var position [2]int
	for i, part := range parts[1:] {
		n, err := literal.Integer(part)
		if err != nil || strings.HasPrefix(part, "0x") || i >= len(position) || n > math.MaxInt32 {
			return false
		}
		position[i] = int(n)
	}
	at := strings.LastIndexByte(parts[0], '@')
	ap.Path, ap.Source, ap.Line, ap.Column = parts[0][:at], parts[0][at+1:], position[0], position[1]
	return ap.Source != ""
}

func parseIter(ap *AttachPoint, parts []string) error {
	if len(parts) == 2 {
		ap.Path, parts = parts[1], parts[:1]
	}
	return parseNamed(ap, parts)
}
