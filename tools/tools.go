// Package tools holds the ready-made scripts that sonde -t runs.
//
// A tool is one file, NAME.bt, that needs no other. Its opening comment is its help, of which
// the first line is the summary. Each getopt call has a default and a description, on one line.
package tools

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

//go:embed *.bt
var scripts embed.FS

// A Tool is one script.
type Tool struct {
	Name, Summary string
	// Details is the rest of the opening comment.
	Details string
	Source  string
}

// A Parameter is one that a tool reads with getopt. Default is spelt as in the script.
type Parameter struct{ Name, Default, Description string }

// All returns the tools in order of name.
func All() []Tool {
	files, _ := scripts.ReadDir(".") // Embedded files can always be read.
	var all []Tool
	for _, file := range files {
		tool, _ := Find(strings.TrimSuffix(file.Name(), ".bt"))
		all = append(all, tool)
	}
	return all
}

// Names lists the tools.
func Names() (names []string) {
	for _, tool := range All() {
		names = append(names, tool.Name)
	}
	return names
}

// Find returns the tool of that name.
func Find(name string) (Tool, bool) {
	source, err := scripts.ReadFile(name + ".bt")
	var help strings.Builder
	for line := range strings.Lines(string(source)) {
		text, isComment := strings.CutPrefix(line, "//")
		if !isComment {
			break
		}
		help.WriteString(strings.TrimPrefix(text, " "))
	}
	summary, details, _ := strings.Cut(help.String(), "\n")
	return Tool{name, summary, strings.TrimSpace(details), string(source)}, err == nil
}

func getoptCall() *regexp.Regexp {
	return regexp.MustCompile(`getopt\("([^"]+)", ([^,]+), "([^"]+)"\)`)
}

// With returns the source with other defaults, each given as --name=value or --name. So the script can be saved and run as it is.
func (t Tool) With(given []string) (string, error) {
	source := t.Source
	for _, word := range slices.DeleteFunc(slices.Clone(given), func(word string) bool { return word == "--" }) {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		calls := getoptCall().FindAllStringSubmatchIndex(source, -1)
		i := slices.IndexFunc(calls, func(at []int) bool { return source[at[2]:at[3]] == name })
		if i < 0 || !strings.HasPrefix(word, "--") {
			return "", fmt.Errorf("%s has no parameter %s: see sonde -t %[1]s --help", t.Name, word)
		}
		start, end := calls[i][4], calls[i][5]
		switch {
		case !hasValue:
			value = "true"
		case source[start] == '"':
			value = strconv.Quote(strings.Trim(value, `'"`))
		case !regexp.MustCompile(`^-?\w+$`).MatchString(value):
			return "", fmt.Errorf("--%s takes a value such as %s", name, source[start:end])
		}
		source = source[:start] + value + source[end:]
	}
	return source, nil
}

// Parameters are read from the text, because checking a script takes its target and root.
func (t Tool) Parameters() []Parameter {
	var parameters []Parameter
	for _, call := range getoptCall().FindAllStringSubmatch(t.Source, -1) {
		parameters = append(parameters, Parameter{call[1], strings.Trim(call[2], `"`), call[3]})
	}
	return parameters
}

// Help describes the tool and its parameters.
func (t Tool) Help() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\n%s\n\nParameters, with their defaults, go after --:\n", t.Name, t.Summary, t.Details)
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, p := range t.Parameters() {
		fmt.Fprintf(columns, "  --%s=%s\t%s\n", p.Name, p.Default, p.Description)
	}
	columns.Flush()
	return text.String()
}
