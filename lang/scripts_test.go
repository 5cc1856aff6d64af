package lang_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/diag"
)

var usual = lang.Options{System: smallSystem{}, Positional: []string{"12", "word"}}

// diagnose checks text, and returns its errors and warnings.
func diagnose(t *testing.T, text string, options lang.Options) (*checked.Program, diag.List) {
	t.Helper()
	program, _, err := lang.Check(diag.NewFile("stdin", text), nil, options)
	if list, ok := errors.AsType[diag.List](err); ok {
		return nil, list
	}
	requireWellTyped(t, program)
	return program, program.Warnings
}

func mustCheck(t *testing.T, text string) *checked.Program {
	t.Helper()
	program, found := diagnose(t, text, usual)
	if program == nil {
		t.Fatal(found)
	}
	return program
}

// scripts returns the scripts in testdata by file. A line of dashes separates two.
func scripts(t testing.TB) map[string][]string {
	paths, _ := filepath.Glob("testdata/*.bt")
	all := map[string][]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		line := 0
		for script := range strings.SplitSeq(string(text), "\n---\n") {
			all[path] = append(all[path], strings.Repeat("\n", line)+script) // keeps the file's line numbers
			line += strings.Count(script, "\n") + 2
		}
	}
	return all
}

// An expectation is a comment on the line of the mistake: the severity, the
// underlined text in backquotes, and part of the message or hint.
var expectation = regexp.MustCompile("// (ERROR|WARNING) `([^`]*)` (.*)")

func TestScripts(t *testing.T) {
	for path, list := range scripts(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for _, script := range list {
				_, found := diagnose(t, script, usual)
				for i, line := range strings.Split(script, "\n") {
					if want := expectation.FindStringSubmatch(line); want != nil {
						found = tickOff(t, found, i+1, want)
					}
				}
				if len(found) > 0 {
					t.Errorf("unexpected:\n%v", found)
				}
			}
		})
	}
}

func tickOff(t *testing.T, found diag.List, line int, want []string) diag.List {
	t.Helper()
	i := slices.IndexFunc(found, func(d *diag.Diagnostic) bool {
		return d.Span.File != nil && d.Span.File.LineOf(d.Span.Start) == line &&
			string(d.Severity) == want[1] && d.Span.Text() == want[2] && strings.Contains(d.Message+"; "+d.Hint, want[3])
	})
	if i < 0 {
		t.Errorf("line %d: missing %s", line, want[0])
		return found
	}
	return slices.Delete(found, i, i+1)
}

// FuzzCheck looks for panics, and for accepted scripts whose trees break their promises.
func FuzzCheck(f *testing.F) {
	for _, list := range scripts(f) {
		for _, script := range list {
			f.Add(strings.TrimSpace(regexp.MustCompile(`\s*//.*`).ReplaceAllString(script, "")), false)
		}
	}
	f.Add(`@x[1] = "a"; @x`, true)
	f.Fuzz(func(t *testing.T, text string, interactive bool) {
		if strings.Contains(text, "import") || strings.Contains(text, "#") {
			return // these read files
		}
		options := usual
		options.Interactive, options.Unsafe = interactive, true
		if program, found := diagnose(t, text, options); program == nil && !strings.Contains(found.Error(), "ERROR") {
			t.Fatalf("refused without an error: %v", found)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, list := range scripts(f) {
		for _, script := range list {
			f.Add(strings.TrimSpace(script))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := lang.DumpSyntax(diag.NewFile("stdin", text)); err != nil && !strings.HasPrefix(err.Error(), "stdin:") {
			t.Fatalf("an error without a position: %v", err)
		}
	})
}
