package python

// The code objects of CPython 3.10 have no qualified name, so it is worked out from the source.

import (
	"regexp"
	"slices"
	"strings"

	"sonde/runtime/internal/runtimes"
)

const maxSourceBytes = 4 << 20

// A Definition is a def or class statement, as its code object knows it.
type Definition struct {
	Name      string
	FirstLine int
}

// Definitions are the qualified names in one source file.
type Definitions map[Definition]string

// ReadDefinitions reads a file as a process sees it or, once that has gone, as sonde does. Should
// it be another file, or have been edited, its definitions do not match the code's names and lines.
func ReadDefinitions(pid int, path string) Definitions {
	return definitionsIn(runtimes.ReadSource(pid, path, maxSourceBytes))
}

// A scope is a definition that encloses the present statement.
type scope struct {
	indent int
	// prefix starts the qualified names within it, but for those that it has declared global.
	prefix  string
	globals []string
}

func definitionsIn(source string) Definitions {
	found, scopes, decorated := Definitions{}, []scope{{indent: -1}}, 0
	separators := regexp.MustCompile(`[\s,(:\\;#]+`)
	for line := 1; source != ""; {
		statement := source[:statementLength(source)]
		text, first := strings.TrimLeft(statement, " \t\f"), line
		source, line = source[len(statement):], line+strings.Count(statement, "\n")
		if strings.TrimSpace(text) == "" || text[0] == '#' {
			continue
		}
		indent := len(statement) - len(text)
		for scopes[len(scopes)-1].indent >= indent {
			scopes = scopes[:len(scopes)-1]
		}
		if decorated != 0 {
			first, decorated = decorated, 0
		}
		outer := &scopes[len(scopes)-1]
		switch keyword, rest, _ := strings.Cut(strings.TrimPrefix(text, "async "), " "); {
		case text[0] == '@':
			decorated = first
		case keyword == "global":
			names, _, _ := strings.Cut(rest, "#")
			outer.globals = append(outer.globals, separators.Split(names, -1)...)
		case keyword == "def" || keyword == "class":
			name := strings.Clone(separators.Split(strings.TrimSpace(rest), 2)[0])
			qualified := outer.prefix + name
			if slices.Contains(outer.globals, name) {
				qualified = name
			}
			found[Definition{name, first}] = qualified
			if keyword == "def" {
				qualified += ".<locals>"
			}
			if len(qualified) < maxTextBytes {
				scopes = append(scopes, scope{indent: indent, prefix: qualified + "."})
			}
		}
	}
	return found
}

// statementLength measures a logical line, which goes on within brackets and strings, and after a backslash.
func statementLength(source string) int {
	depth, quote := 0, ""
	for i := 0; i < len(source); i++ {
		switch c, rest := source[i], source[i:]; {
		case strings.HasPrefix(rest, "\\\r\n"):
			i += 2
		case c == '\\':
			i++
		case quote != "":
			if strings.HasPrefix(rest, quote) {
				i, quote = i+len(quote)-1, ""
			}
		case strings.HasPrefix(rest, `"""`) || strings.HasPrefix(rest, "'''"):
			i, quote = i+2, rest[:3]
		case c == '"' || c == '\'':
			quote = rest[:1]
		case c == '#':
			comment, _, _ := strings.Cut(rest, "\n")
			i += len(comment) - 1
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth--
		case c == '\n' && depth <= 0:
			return i + 1
		}
	}
	return len(source)
}
