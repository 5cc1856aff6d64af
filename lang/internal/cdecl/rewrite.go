package cdecl

import (
	"regexp"
	"strings"
)

// onlyMacros blanks all but the preprocessor lines of a header, and its #error lines
// too, as those often test what the declarations would have given.
func onlyMacros(text string) string {
	return keepLines(text, func(line string) bool {
		verb, ok := directive(line)
		return ok && verb != "error"
	})
}

// emptied are the kernel's macros that declare only variables and functions, in ways that cc cannot check.
var emptied = []string{
	"DECLARE_PER_CPU_SECTION", "DECLARE_INIT_PER_CPU", "DECLARE_EARLY_PER_CPU", "DECLARE_EARLY_PER_CPU_READ_MOSTLY",
	"DEFINE_LOCK_GUARD_0", "DEFINE_LOCK_GUARD_1", "DEFINE_LOCK_GUARD_1_COND",
}

// withoutBodies empties the functions of a kernel header, which declare nothing and take most
// of the time. It relies on the kernel's style, where only their braces start a line after a ")".
func withoutBodies(text string) string {
	for _, name := range emptied { // The body goes to another name.
		text = strings.ReplaceAll(text, "#define "+name+"(", "#define "+name+"(...)\n#define UNUSED_"+name+"(")
	}
	// This member of a seqcount may expand to nothing: see withoutEmptyMembers.
	text = strings.Replace(text, "__SEQ_LOCK(locktype\t*lock);", "__SEQ_LOCK(locktype *lock;)", 1)
	previous, inBody := "", false
	return keepLines(text, func(line string) bool {
		if _, ok := directive(line); ok {
			return true
		}
		opens := line == "{\n" && strings.HasSuffix(previous, ")\n")
		previous, inBody = line, opens || inBody && line[0] != '}'
		return opens || !inBody
	})
}

// withoutEmptyMembers blanks each semicolon that follows another or an opening brace.
// cc takes it for a member, and prints a line of its own debugging.
func withoutEmptyMembers(declaration string) string {
	return regexp.MustCompile(`[;{](\s*;)+`).ReplaceAllStringFunc(declaration, func(run string) string {
		return run[:1] + strings.ReplaceAll(run[1:], ";", " ")
	})
}

// withVAArgs rewrites each macro with a GNU named variable argument, as in f(args...), to use
// __VA_ARGS__: only before that does cc drop the comma of ", ##".
func withVAArgs(text string) string {
	if !strings.Contains(text, "...)") || !strings.Contains(text, "##") {
		return text
	}
	named := regexp.MustCompile(`define\s+\w+\([\w\s,]*?\b(\w+)\.\.\.\)((?:\\\n|.)*)`)
	return named.ReplaceAllStringFunc(text, func(define string) string {
		at := named.FindStringSubmatchIndex(define)
		uses := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b` + define[at[2]:at[3]] + `\b`)
		return define[:at[2]] + "...)" + uses.ReplaceAllStringFunc(define[at[4]:], func(use string) string {
			if use[0] == '"' {
				return use
			}
			return "__VA_ARGS__"
		})
	})
}

// keepLines blanks the logical lines that keep refuses. The rest keep their numbers.
func keepLines(text string, keep func(line string) bool) string {
	var kept strings.Builder
	for text != "" {
		line := text[:logicalLineLength(text)]
		text = text[len(line):]
		if !keep(line) {
			line = strings.Repeat("\n", strings.Count(line, "\n"))
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// directive returns the word after the # of a preprocessor line.
func directive(line string) (verb string, ok bool) {
	rest, ok := strings.CutPrefix(strings.TrimLeft(line, " \t"), "#")
	rest = strings.TrimLeft(rest, " \t")
	return strings.TrimSuffix(rest, strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz_")), ok
}

// logicalLineLength measures a line with its continuations, the comments that start on it, and its newline.
func logicalLineLength(text string) int {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			return i + 1
		case c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case strings.HasPrefix(text[i:], "//"):
			quote = '\n'
		case strings.HasPrefix(text[i:], "/*"):
			body, _, _ := strings.Cut(text[i+2:], "*/")
			i += len(body) + 3
		}
	}
	return len(text)
}
