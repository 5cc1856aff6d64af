package repl

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chzyer/readline"
	"golang.org/x/sys/unix"

	"sonde/lang"
	"sonde/runtime/safefile"
)

const firstPrompt, laterPrompt = "sonde> ", "   ... "

// An editor reads entries from a terminal, or from a pipe.
type editor struct {
	console  *Console
	terminal *readline.Instance
	pipe     *bufio.Scanner
	complete completer
	// quiet leaves out the prompts for a pipe.
	quiet bool
	// before has the lines of the entry so far, for completion.
	before string
}

func newEditor(console *Console, quiet bool, complete completer) (*editor, error) {
	e := &editor{console: console, quiet: quiet, complete: complete}
	if !HasTerminal() {
		e.pipe = bufio.NewScanner(os.Stdin)
		e.pipe.Buffer(nil, lang.MaxScriptBytes)
		return e, nil
	}
	history, err := historyFile()
	if err != nil {
		fmt.Fprintln(console.Stderr, "WARNING: history will not be kept:", err)
	}
	e.terminal, err = readline.NewEx(&readline.Config{
		HistoryFile: history, HistoryLimit: trimHistory(history), DisableAutoSaveHistory: true, EOFPrompt: "\n",
		Stdout: display(), FuncGetWidth: screenWidth, FuncFilterInputRune: e.filterKey, AutoComplete: e, Listener: e,
	})
	if err != nil {
		return nil, err
	}
	_ = os.Chmod(history, 0o600) // There may be none.
	console.setScreen(e.terminal)
	return e, nil
}

// screenWidth is never zero, as it is on a terminal that has been given no size: the editor would complete nothing.
func screenWidth() int { return cmp.Or(readline.GetScreenWidth(), 80) }

// filterKey sees each key before the editor does.
func (e *editor) filterKey(key rune) (rune, bool) {
	endsLine := key == readline.CharInterrupt || key == readline.CharEnter || key == readline.CharCtrlJ
	e.console.beginKey(endsLine)
	if endsLine && e.terminal.Operation.IsSearchMode() { // Ctrl-C would otherwise only end the search.
		e.terminal.Operation.ExitSearchMode(false)
	}
	return key, true
}

// OnChange implements readline.Listener, which hears of each key once the editor has acted on it.
func (e *editor) OnChange(_ []rune, _ int, key rune) (line []rune, cursor int, changed bool) {
	if key == 0 { // A line begins, on another goroutine.
		return nil, 0, false
	}
	editor := e.terminal.Operation
	editsSearch := key >= ' ' || key == readline.CharCtrlH || key == readline.CharBckSearch || key == readline.CharFwdSearch
	if editor.IsSearchMode() && !editsSearch { // The editor would end it next, and tell nobody.
		editor.ExitSearchMode(false)
		editor.Refresh()
	}
	e.console.endKey(editor.IsSearchMode())
	return nil, 0, false
}

// historyFile creates the file, which only its owner may read: entries name paths and processes.
func historyFile() (string, error) {
	home, err := os.UserHomeDir()
	state := os.Getenv("XDG_STATE_HOME")
	if err != nil && state == "" {
		return "", err
	}
	folder := filepath.Join(cmp.Or(state, filepath.Join(home, ".local", "state")), "sonde")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	file, err := os.OpenFile(filepath.Join(folder, "history"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	return file.Name(), file.Close()
}

// trimHistory keeps the file's last lines, and returns a limit that the file is within. The
// editor would otherwise trim it, and on a full disk leave it empty.
func trimHistory(path string) (limit int) {
	const kept = 5000
	text, _ := os.ReadFile(path) // There may be none.
	lines := slices.Collect(strings.Lines(string(text)))
	if len(lines) > kept {
		_ = safefile.Write(path, []byte(strings.Join(lines[len(lines)-kept:], ""))) // It can wait for the next start.
	}
	return len(lines) + kept
}

// close gives the terminal back, even if a line is being read.
func (e *editor) close() {
	e.console.promptPipe("", "")
	if e.terminal != nil {
		e.console.setEditing(false)
		e.console.setScreen(nil)
		e.terminal.Clean()
		_ = e.terminal.Terminal.ExitRawMode() // It fails if the terminal has gone.
	}
}

// hasInput reports whether an entry, or the end of the input, is there before it is asked for.
func hasInput() bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(os.Stdin.Fd()), Events: unix.POLLIN}}, 0)
	return ready > 0
}

// readEntry reads lines until they make a whole entry. Ctrl-C gives an empty one.
func (e *editor) readEntry() (string, error) {
	for e.before = ""; ; {
		line, err := e.readLine()
		switch {
		case errors.Is(err, readline.ErrInterrupt):
			return "", nil
		case errors.Is(err, io.EOF) && e.before+line != "":
			return strings.TrimSpace(e.before + line), nil
		case err != nil:
			return "", err
		}
		if e.before += line + "\n"; isCommand(e.before) || !lang.Unfinished(e.before) {
			entry := strings.TrimSpace(e.before)
			e.remember(entry)
			return entry, nil
		}
	}
}

func (e *editor) readLine() (string, error) {
	prompt := firstPrompt
	if e.before != "" {
		prompt = laterPrompt
	}
	if e.terminal == nil {
		return e.readPipe(prompt)
	}
	e.terminal.SetPrompt(prompt)
	e.console.setEditing(true)
	defer e.console.setEditing(false)
	return e.terminal.Readline()
}

// readPipe shows a person who is watching the line too, as if it had been typed.
func (e *editor) readPipe(prompt string) (string, error) {
	if !e.quiet {
		e.console.promptPipe("", prompt)
	}
	more, echo := e.pipe.Scan(), ""
	if isTerminal(os.Stderr) {
		echo = e.pipe.Text()
	}
	e.console.promptPipe(echo, "")
	switch {
	case more:
		return e.pipe.Text(), nil
	case errors.Is(e.pipe.Err(), bufio.ErrTooLong):
		return "", fmt.Errorf("a line is larger than %d MiB, the limit for a script", lang.MaxScriptBytes>>20)
	}
	return "", cmp.Or(e.pipe.Err(), io.EOF)
}

// remember keeps an entry as one line of history, unless its lines cannot be joined.
func (e *editor) remember(entry string) {
	if e.terminal == nil || entry == "" {
		return
	}
	if !strings.Contains(entry, "//") && !strings.Contains(entry, "#") {
		entry = strings.ReplaceAll(entry, "\n", " ")
	}
	for line := range strings.SplitSeq(entry, "\n") {
		_ = e.terminal.SaveHistory(line) // A full disk need not end the session.
	}
}

// A completer returns the word that ends a text, and the words that it could become, in order.
type completer func(text string) (word string, choices []string)

// Do implements readline.AutoCompleter. It fills in what the choices have in common, or else lists
// them as ordinary output: the editor's own list crashes on a wide name, and when output redraws it.
func (e *editor) Do(line []rune, cursor int) (endings [][]rune, typed int) {
	text := string(line[:cursor])
	if e.before != "" && strings.TrimSpace(text) == "" { // Pasted lines are often indented with tabs.
		return [][]rune{[]rune("  ")}, 0
	}
	e.console.endKey(e.terminal.Operation.IsSearchMode()) // Output goes on while completion reads files.
	defer e.console.beginKey(false)
	word, choices := e.complete(e.before + text)
	if len(choices) == 0 {
		return nil, 0
	}
	shared := []rune(choices[0][len(word):])
	for !strings.HasPrefix(choices[len(choices)-1], word+string(shared)) { // These two differ the soonest.
		shared = shared[:len(shared)-1]
	}
	if len(shared) == 0 && len(choices) > 1 {
		fmt.Fprint(e.console.Replies(display()), inColumns(choices, screenWidth()))
	}
	return [][]rune{shared}, 0
}

func inColumns(choices []string, width int) string {
	const most = 200
	if len(choices) > most {
		return fmt.Sprintf("[%d choices]\n", len(choices))
	}
	column := 2 + len(slices.MaxFunc(choices, func(a, b string) int { return len(a) - len(b) }))
	var text strings.Builder
	for row := range slices.Chunk(choices, max(1, width/column)) {
		for _, choice := range row[:len(row)-1] {
			fmt.Fprintf(&text, "%-*s", column, choice)
		}
		fmt.Fprintln(&text, row[len(row)-1])
	}
	return text.String()
}
