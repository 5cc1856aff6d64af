package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"sonde/lang/diag"
	"sonde/tools"
)

// toolList is the name after -t that lists the tools.
const toolList = "list"

// describesTool reports whether -t is to print something, rather than to trace.
func (c *commandLine) describesTool() bool {
	return c.tool != "" && (c.tool == toolList || c.help || c.source || slices.Contains(c.parameters, "--help"))
}

func (c *commandLine) describeTool() error {
	if c.tool == toolList {
		_, err := fmt.Print(listTools())
		return err
	}
	tool, err := findTool(c.tool)
	switch {
	case err != nil:
	case c.source:
		_, err = fmt.Print(tool.Source)
	default:
		_, err = fmt.Print(tool.Help())
	}
	return err
}

func listTools() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, tool := range tools.All() {
		fmt.Fprintf(columns, "%s\t%s\n", tool.Name, tool.Summary)
	}
	columns.Flush()
	return text.String()
}

func findTool(name string) (tools.Tool, error) {
	tool, ok := tools.Find(strings.TrimSuffix(name, ".bt"))
	if ok {
		return tool, nil
	}
	return tool, diag.Errorf(diag.Span{}, "No tool is called %s", name).Hintf("see sonde -t list").Suggest(name, tools.Names())
}

func (c *commandLine) readTool() (*diag.File, error) {
	tool, err := findTool(c.tool)
	if err != nil {
		return nil, err
	}
	operands := slices.Concat(c.operands, c.parameters)
	if i := slices.IndexFunc(operands, func(operand string) bool { return !strings.HasPrefix(operand, "--") }); i >= 0 {
		return nil, fmt.Errorf("unexpected %q: a tool takes only -- --name=value (see sonde -t %s --help)", operands[i], tool.Name)
	}
	return diag.NewFile(tool.Name+".bt", tool.Source), nil
}

func (c *commandLine) toolHas(parameter string) bool {
	if c.tool == "" {
		return false
	}
	tool, _ := findTool(c.tool)
	return slices.ContainsFunc(tool.Parameters(), func(p tools.Parameter) bool { return p.Name == parameter })
}

// withoutSource returns a tool's first error without the lines of its script, which the user did not write.
func withoutSource(err error) error {
	var first *diag.Diagnostic
	var several diag.List
	if errors.As(err, &several) {
		first = several.Only(diag.Error)[0]
	} else if !errors.As(err, &first) {
		return err
	}
	return &diag.Diagnostic{Severity: first.Severity, Message: first.Message, Hint: first.Hint}
}
