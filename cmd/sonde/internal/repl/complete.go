package repl

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sonde/lang"
	"sonde/lang/config"
	"sonde/lang/probe"
	"sonde/tools"
)

// complete returns the word that ends an unfinished entry, and the words that it could become, in order.
func (r *repl) complete(text string) (word string, choices []string) {
	word, choices = r.candidates(text)
	choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		return !strings.HasPrefix(choice, word) || !utf8.ValidString(choice) || strings.ContainsFunc(choice, unicode.IsControl) // A file names its own symbols.
	})
	slices.Sort(choices)
	return word, slices.Compact(choices)
}

// lastWord returns what follows the last character that ends a word.
func lastWord(text string, ends func(rune) bool) string {
	return text[len(strings.TrimRightFunc(text, func(r rune) bool { return !ends(r) })):]
}

func endsProbe(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",={}", r) }

func endsName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '@'
}

func (r *repl) candidates(text string) (word string, choices []string) {
	if isCommand(text) {
		return r.commandParts(strings.TrimLeft(text, " "))
	}
	name, long := lastWord(text, endsName), lastWord(text, endsProbe)
	before := strings.TrimSuffix(text, name)
	path := strings.Split(lastWord(strings.ReplaceAll(before, "->", "."), func(r rune) bool { return r != '.' && endsName(r) }), ".")
	item, inBlock := lastItem(text)
	switch {
	case strings.HasPrefix(name, "@"):
		return name, r.mapNames
	case len(path) > 1 && slices.Contains([]string{"args", "locals", "results", "globals", "curtask"}, path[0]):
		return name, r.lister.Fields(path[:len(path)-1], item)
	case strings.HasSuffix(before, "config.") || inBlock && item == "config":
		return name, namesOf(config.Settings(), func(s config.Setting) string { return s.Name })
	case inBlock:
		return name, builtinNames()
	case strings.Contains(long, ":"):
		return r.probeParts(long)
	}
	return name, append(kindNames(), builtinNames()...)
}

// lastItem returns the first word of the probe or declaration that a text ends in, and whether its block is open.
func lastItem(text string) (firstWord string, inBlock bool) {
	start, depth := 0, 0
	for i, character := range text {
		switch character {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				start = i
			}
		}
	}
	words := strings.FieldsFunc(text[start:], endsProbe)
	switch {
	case len(words) > 1 && !strings.Contains(words[0], ":") && strings.Contains(words[1], ":"): // The first is a label.
		firstWord = words[1]
	case len(words) > 0:
		firstWord = words[0]
	}
	return firstWord, depth > 0
}

// commandParts completes a command's name, or the operand that is being typed.
func (r *repl) commandParts(text string) (word string, choices []string) {
	word = lastWord(text, unicode.IsSpace)
	typed := strings.Fields(strings.TrimSuffix(text, word))
	if len(typed) == 0 {
		return word, commandNames()
	}
	command, _ := findCommand(typed[0])
	wanted := strings.Fields(command.operands)
	if len(typed) > len(wanted) {
		return word, nil
	}
	switch wanted[len(typed)-1] {
	case "[NAME]":
		return word, slices.Collect(maps.Keys(helpTopics()))
	case "@MAP":
		return word, r.mapNames
	case "FILE":
		return word, paths(word, "")
	case "N":
		choices = namesOf(r.live, func(e entry) string { return strconv.Itoa(e.number) })
		if len(choices) > 1 {
			choices = append(choices, "all")
		}
		return word, choices
	case "TOOL":
		return word, tools.Names()
	}
	if strings.Contains(word, ":") {
		return r.probeParts(word)
	}
	return word, kindNames()
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

// builtinNames gives arg0 for argN.
func builtinNames() []string {
	return namesOf(lang.Builtins(), func(b lang.Builtin) string { return strings.Replace(b.Name(), "argN", "arg0", 1) })
}

func kindNames() []string {
	return namesOf(probe.Types, func(t probe.Type) string {
		if t.Forms == nil {
			return string(t.Kind)
		}
		return string(t.Kind) + ":"
	})
}

// probeParts completes the last part of a probe.
func (r *repl) probeParts(text string) (word string, choices []string) {
	parts := strings.SplitN(text, ":", 4) // A C++ name has colons of its own.
	word = parts[len(parts)-1]
	kind, _ := probe.Find(parts[0])
	switch {
	case len(parts) > 2:
	case kind.Kind == probe.Profile || kind.Kind == probe.Interval:
		return word, []string{"hz:", "ms:", "s:", "us:"}
	case kind.Kind == probe.Uprobe || kind.Kind == probe.Uretprobe || kind.Kind == probe.USDT:
		return word, paths(word, ":")
	}
	if kind.Kind == probe.Tracepoint && len(parts) == 2 || kind.Kind == probe.USDT && len(parts) == 3 {
		choices = namesOf(r.lister.Matches(text+"*:*"), func(p probe.AttachPoint) string { return p.Group + ":" })
	}
	if kind.Kind == probe.Tracepoint && len(parts) == 2 {
		return word, choices
	}
	for _, match := range r.lister.Matches(text + "*") {
		if match.Group == "cpp" { // Parameters would need quotes.
			match.Name, _, _ = strings.Cut(match.Name, "(")
		}
		choices = append(choices, match.Name)
	}
	return word, choices
}

// paths returns the paths that start with prefix. A folder ends with a slash, and a file with suffix.
func paths(prefix, suffix string) []string {
	folder, _ := filepath.Split(prefix)
	entries, _ := os.ReadDir(inHome(folder + "."))
	var found []string
	for _, entry := range entries {
		path := folder + entry.Name()
		if info, err := os.Stat(inHome(path)); err == nil && info.IsDir() {
			found = append(found, path+"/")
		} else {
			found = append(found, path+suffix)
		}
	}
	return found
}
