package lang

import (
	"fmt"
	"strconv"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/dump"
	"sonde/lang/internal/syntax"
	"sonde/lang/printf"
	"sonde/lang/probe"
)

// DumpSyntax returns the outline of a script as it was parsed.
func DumpSyntax(file *diag.File) (string, error) {
	script, errs := syntax.Parse(file)
	if errs != nil {
		return "", errs
	}
	return dump.Outline(script.Items, func(value any) (string, bool) {
		switch value := value.(type) {
		case syntax.Node, syntax.Terminator:
			return "", true
		case *syntax.Word:
			return value.Text, true
		}
		return "", false
	}), nil
}

// DumpProgram returns the maps of a checked program, and the outline of its probes.
func DumpProgram(program *checked.Program) string {
	var out strings.Builder
	for _, m := range program.Maps {
		out.WriteString("Map " + m.Name)
		if m.Key != nil {
			fmt.Fprintf(&out, "[%s]", m.Key)
		}
		fmt.Fprintf(&out, " %s", m.Value)
		if m.ReadBack {
			out.WriteString(", read back")
		}
		out.WriteByte('\n')
	}
	return out.String() + dump.Outline(program.Probes, briefs{}.of)
}

// briefs numbers the variables that the checker made.
type briefs map[*checked.Var]int

func (b briefs) of(value any) (string, bool) {
	switch value := value.(type) {
	case diag.Span, checked.Placed, []*checked.Var:
		return "", true
	case checked.Typed:
		return value.T.String(), true
	case *checked.Map:
		return value.Name, true
	case *printf.Format:
		return strconv.Quote(value.Source), true
	case []probe.Target:
		return fmt.Sprint(value), true
	case *checked.Var:
		if value.Name != "" {
			return value.Name, true
		}
		if b[value] == 0 {
			b[value] = len(b) + 1
		}
		return fmt.Sprint("t", b[value]), true
	}
	return "", false
}
