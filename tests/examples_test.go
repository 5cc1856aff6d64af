package tests

// A page's examples are its commands that start with sonde, and its blocks marked bpftrace.
// Each must succeed without a complaint. After a command with a prompt (# or $) comes its output:
// those lines must appear in that order, though with any numbers, and with others between them.

import (
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

type example struct {
	command string
	// entries are typed at sonde's prompt.
	entries, output []string
}

var (
	commandStart = regexp.MustCompile(`^([#$] )?((\w+=\S+ )*sonde( .*)?)$`)
	quoted       = regexp.MustCompile(`'[^']*'|"[^"]*"| #.*`)
	varying      = regexp.MustCompile(` *(0x[0-9a-f]+|\d+)|\\\|[@ ]*\\\|`)
)

func findExamples(page string) (found []*example) {
	var open *example // takes the lines that follow
	fenced, prompted := false, false
	for line := range strings.Lines(page) {
		text := strings.TrimSpace(line)
		start := commandStart.FindStringSubmatch(text)
		entry, isEntry := strings.CutPrefix(text, "sonde> ")
		switch {
		case text == "```bpftrace":
			open, fenced, prompted = &example{command: "sonde -c ./server /dev/fd/3 3<<'END'\n"}, true, false
			found = append(found, open)
		case strings.HasPrefix(text, "```"):
			open, fenced = nil, !fenced
		case !fenced && !strings.HasPrefix(line, "    ") && text != "":
			open = nil
		case open != nil && (fenced && !prompted || strings.Contains(quoted.ReplaceAllString(open.command, ""), "'")):
			open.command += line
		case start != nil:
			open, prompted = &example{command: start[2] + "\n"}, start[1] != ""
			found = append(found, open)
		case open != nil && isEntry:
			open.entries = append(open.entries, entry)
		case open != nil && prompted && text != "" && text != "...":
			open.output = append(open.output, text)
		}
	}
	return found
}

// examples runs those of each page through the case's script "sandbox".
func examples(ts *testscript.TestScript, pages []string) {
	for _, page := range pages {
		found := findExamples(ts.ReadFile(page))
		if len(found) == 0 {
			ts.Fatalf("%s has no examples", page)
		}
		for _, e := range found {
			if strings.Contains(e.command, "<<'END'") {
				e.command += "END\n"
			}
			ts.Logf("%s: %s", page, e.command)
			err := ts.Exec("sh", "sandbox", e.command, strings.Join(e.entries, "\n"))
			output := ts.ReadFile("stdout")
			// The kernel may throttle the samples of a CPU that has been idle, whatever the example.
			if err != nil || strings.Contains(output, "ERROR") || strings.Count(output, "WARNING") > strings.Count(output, "the kernel throttled this probe") {
				ts.Fatalf("the example failed: %v", err)
			}
			for _, line := range e.output {
				loose := varying.ReplaceAllLiteralString(regexp.QuoteMeta(line), `( *(0x[0-9a-f]+|\d+)|\|[@ ]*\|)`)
				at := multiline(ts, `^ *`+loose+`(@\S+)? *$`).FindStringIndex(output) // A debug package adds a frame's source.
				if at == nil {
					ts.Fatalf("the example did not print %q", line)
				}
				output = output[at[1]:]
			}
		}
	}
}
