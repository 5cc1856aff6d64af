package main

import (
	stdflag "flag"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"text/template"

	"sonde/cmd/sonde/internal/repl"
	"sonde/lang/config"
	"sonde/lang/probe"
	"sonde/tools"
)

var update = stdflag.Bool("update", false, "rewrite the manual page and the completions")

// Each of these is made from its template in testdata, and from the tables that the code uses.
var generated = []string{"man/sonde.8", "packaging/completions/sonde.bash", "packaging/completions/sonde.zsh", "packaging/completions/sonde.fish"}

func TestReferenceIsCurrent(t *testing.T) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join, "roff": roff, "replace": strings.ReplaceAll,
	}).ParseGlob("testdata/*.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range generated {
		var current strings.Builder
		if err := templates.ExecuteTemplate(&current, filepath.Base(name)+".tmpl", reference{}); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join("../..", name)
		if *update {
			if err := os.WriteFile(path, []byte(current.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if stored, _ := os.ReadFile(path); string(stored) != current.String() {
			t.Errorf("%s is stale: run go test ./lang ./cmd/sonde -run Reference -update", name)
		}
	}
}

// roff returns one line of a table's text as a line of a manual page, with its `code` in bold.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`).Replace(text)
	return `\&` + regexp.MustCompile("`([^`]*)`").ReplaceAllString(text, `\fB$1\fR`)
}

// reference gives the tables to the templates.
type reference struct{}

func (reference) Release() string                     { return release }
func (reference) Language() string                    { return language }
func (reference) Tools() []tools.Tool                 { return tools.All() }
func (reference) Settings() []config.Setting          { return config.Settings() }
func (reference) Probes() any                         { return probe.Types }
func (reference) Commands() iter.Seq2[string, string] { return repl.Commands }

type (
	describedGroup struct {
		Title string
		Flags []describedFlag
	}
	describedFlag struct {
		Names, Choices              []string
		Argument, Help, Description string
		// Completes is the kind of thing that a shell offers for the argument, if any.
		Completes string
	}
)

func (reference) Groups() (groups []describedGroup) {
	completes := map[string]string{
		"FILE": "file", "FILE|DIR": "file", "DIR": "folder", "DIR[:DIR]": "folder", "PATH": "folder",
		"PID|NAME": "pid", "COMMAND": "command", "USER": "user", "TOOL": "tool",
	}
	for _, group := range new(commandLine).table() {
		described := describedGroup{Title: group.title}
		for _, f := range group.flags {
			described.Flags = append(described.Flags, describedFlag{f.names(), f.choices(), f.argument, f.help, f.description(), completes[f.argument]})
		}
		groups = append(groups, described)
	}
	return groups
}

func (r reference) Flags() (flags []describedFlag) {
	for _, group := range r.Groups() {
		flags = append(flags, group.Flags...)
	}
	return flags
}
