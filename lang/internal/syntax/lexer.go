package syntax

import (
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"sonde/lang/diag"
)

// The limits of a script together with its imports. They bound its time and memory.
const (
	MaxScriptBytes = 1 << 20
	MaxCBytes      = 1 << 18 // of C in the script itself, and not in headers
	MaxTokens      = 150000
	MaxStatements  = 25000 // semicolons and closing braces
)

// These limits bound the recursion of everything that walks the tree.
const (
	MaxNesting   = 256   // brackets within brackets
	MaxOperators = 10000 // in one expression, or one chain of else-ifs
)

// A Tally is how much of those limits the files so far have used.
type Tally struct{ bytes, cBytes, tokens, statements int }

// IsOver reports whether a limit has been passed.
func (t Tally) IsOver() bool {
	return t.bytes > MaxScriptBytes || t.cBytes > MaxCBytes || t.tokens > MaxTokens || t.statements > MaxStatements
}

const (
	nameToken lexer.TokenType = iota + 1
	numberToken
	stringToken
	variableToken
	parameterToken
	mapToken
	operatorToken
	assignToken
	slashToken // either end of a predicate
	attachPointToken
	cTextToken
	impliedToken // a brace around an entry at the prompt; it takes no room in the text
)

// Longer spellings come before their prefixes.
var (
	comparisons = []string{"==", "!=", "<=", ">="}
	assignments = []string{"<<=", ">>=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "="}
	operators   = strings.Fields("<< >> && || ++ -- -> .. + - * / % & | ^ ~ ! < > ? : . , ; ( ) [ ] { }")
)

// scanner makes the tokens of one item at a time. It reports a mistake by panicking with a *mistake.
type scanner struct {
	text     string
	at       int
	tokens   []lexer.Token
	comments []Range

	used      Tally
	open      []bracket
	operators int // since the start of the innermost statement, and of those around it
}

type bracket struct{ at, operatorsOutside int }

func tokenRange(t *lexer.Token) Range {
	if t.Type == impliedToken {
		return Range{t.Pos.Offset, t.Pos.Offset}
	}
	return Range{t.Pos.Offset, t.Pos.Offset + len(t.Value)}
}

func (s *scanner) rest() string { return s.text[s.at:] }

func (s *scanner) emit(kind lexer.TokenType, length int) {
	here := Range{s.at, s.at + 1}
	if s.used.tokens++; s.used.tokens > MaxTokens {
		panic(fatal(here, "the script has more than the limit of %d tokens", MaxTokens))
	}
	if kind == cTextToken {
		if s.used.cBytes += length; s.used.cBytes > MaxCBytes {
			panic(fatal(here, "the script has more than the limit of %d bytes of C", MaxCBytes).hint("move it to a header"))
		}
	}
	s.tokens = append(s.tokens, lexer.Token{Type: kind, Value: s.rest()[:length], Pos: lexer.Position{Offset: s.at}})
	s.at += length
}

// more skips space and comments, and reports whether any text is left.
func (s *scanner) more() bool {
	for {
		s.at = len(s.text) - len(strings.TrimLeft(s.rest(), " \t\n\r\f\v"))
		start := s.at
		switch rest := s.rest(); {
		case strings.HasPrefix(rest, "//"), s.at == 0 && strings.HasPrefix(rest, "#!"):
			line, _, _ := strings.Cut(rest, "\n")
			s.at += len(line)
		case strings.HasPrefix(rest, "/*"):
			body, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				panic(unfinished(Range{start, start + 2}, "unterminated comment"))
			}
			s.at += len(body) + 4
		default:
			return rest != ""
		}
		s.comments = append(s.comments, Range{start, s.at})
	}
}

// ahead returns the text that follows the next skip bytes and any space and comments.
func (s *scanner) ahead(skip int) string {
	probe := scanner{text: s.text, at: s.at + skip}
	probe.more()
	return probe.rest()
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func wordLength(text string) int {
	for i := range len(text) {
		if c := text[i]; c != '_' && !isDigit(c) && (c|0x20 < 'a' || c|0x20 > 'z') {
			return i
		}
	}
	return len(text)
}

// token scans one token of ordinary code.
func (s *scanner) token() {
	switch rest := s.rest(); {
	case isDigit(rest[0]):
		s.emit(numberToken, s.numberLength())
	case wordLength(rest) > 0:
		s.word(rest[:wordLength(rest)])
	case rest[0] == '"':
		s.emit(stringToken, s.quotedLength())
	case rest[0] == '@':
		s.emit(mapToken, 1+wordLength(rest[1:]))
	case strings.HasPrefix(rest, "$#"):
		s.emit(parameterToken, 2)
	case rest[0] == '$' && wordLength(rest[1:]) > 0 && isDigit(rest[1]):
		s.emit(parameterToken, 1+wordLength(rest[1:]))
	case rest[0] == '$' && wordLength(rest[1:]) > 0:
		s.emit(variableToken, 1+wordLength(rest[1:]))
	default:
		s.punctuation()
	}
}

// numberLength takes in a fraction and its exponent, unless the number names a member, as in $t.0.1.
func (s *scanner) numberLength() int {
	rest := s.rest()
	length := wordLength(rest)
	if n := len(s.tokens); n > 0 && (s.tokens[n-1].Value == "." || s.tokens[n-1].Value == "->") {
		return length
	}
	continues := func(marks string) bool {
		return length+1 < len(rest) && strings.IndexByte(marks, rest[length]) >= 0 && isDigit(rest[length+1])
	}
	if continues(".") {
		if length += 1 + wordLength(rest[length+1:]); rest[length-1]|0x20 == 'e' && continues("+-") {
			length += 1 + wordLength(rest[length+1:])
		}
	}
	return length
}

func (s *scanner) word(word string) {
	switch word {
	case "else", "comptime":
		s.countOperator()
	case "if", "for", "while", "unroll":
		if n := len(s.tokens); n > 0 && s.tokens[n-1].Value == "}" {
			s.startStatement()
		}
		s.countOperator()
	}
	s.emit(nameToken, len(word))
}

func (s *scanner) punctuation() {
	for i, spellings := range [...][]string{comparisons, assignments, operators} {
		for _, spelling := range spellings {
			if !strings.HasPrefix(s.rest(), spelling) {
				continue
			}
			if spelling == "*=" && s.inDeclaredType() {
				s.emit(operatorToken, 1)
				return
			}
			s.nest(spelling)
			s.emit([...]lexer.TokenType{operatorToken, assignToken, operatorToken}[i], len(spelling))
			return
		}
	}
	panic(s.strayCharacter())
}

// inDeclaredType reports whether the text so far ends like "let $p: struct file".
func (s *scanner) inDeclaredType() bool {
	for i := len(s.tokens) - 1; i >= 2 && s.tokens[i].Type != assignToken && s.tokens[i].Value != ";"; i-- {
		if s.tokens[i].Value == ":" && s.tokens[i-2].Value == "let" {
			return true
		}
	}
	return false
}

func (s *scanner) strayCharacter() *mistake {
	r, size := utf8.DecodeRuneInString(s.rest())
	where := Range{s.at, s.at + size}
	switch {
	case diag.Pasted[r] != "":
		return mistakef(where, "invalid character %U, %s", r, diag.Pasted[r]).hint("retype it in plain ASCII")
	case r == '\'':
		return mistakef(where, "invalid character '").hint("strings take double quotes, and a character is written as its code")
	case r == '#':
		return mistakef(where, "invalid character '#'").hint("comments start with //, and preprocessor lines go outside blocks")
	}
	return mistakef(where, "invalid character %+q", s.rest()[:size])
}

// nest keeps track of brackets, and enforces the limits.
func (s *scanner) nest(spelling string) {
	here := Range{s.at, s.at + 1}
	if spelling == ";" || spelling == "}" {
		if s.used.statements++; s.used.statements > MaxStatements {
			panic(fatal(here, "the script has more than the limit of %d statements and blocks", MaxStatements))
		}
	}
	switch spelling {
	case ",", ";":
		s.startStatement()
	case "(", "[", "{":
		if len(s.open) == MaxNesting {
			panic(fatal(here, "brackets are nested deeper than the limit of %d", MaxNesting))
		}
		if spelling != "{" {
			s.countOperator()
		}
		s.open = append(s.open, bracket{s.at, s.operators})
	case ")", "]", "}":
		s.close(spelling == "}")
	default:
		s.countOperator()
	}
}

// close lets only a brace match a brace, so that a missing parenthesis does not swallow the next item.
func (s *scanner) close(brace bool) {
	for len(s.open) > 0 {
		innermostIsBrace := s.text[s.open[len(s.open)-1].at] == '{'
		if innermostIsBrace && !brace {
			return
		}
		s.startStatement()
		if s.open = s.open[:len(s.open)-1]; innermostIsBrace == brace {
			return
		}
	}
}

func (s *scanner) startStatement() {
	s.operators = 0
	if n := len(s.open); n > 0 {
		s.operators = s.open[n-1].operatorsOutside
	}
}

func (s *scanner) countOperator() {
	if s.operators++; s.operators > MaxOperators {
		panic(fatal(Range{s.at, s.at + 1}, "this statement has more than the limit of %d operators", MaxOperators))
	}
}

// quotedLength measures the string or C character that starts here.
func (s *scanner) quotedLength() int {
	rest := s.rest()
	i := 1
	for ; i < len(rest) && rest[i] != '\n'; i++ {
		switch rest[i] {
		case rest[0]:
			return i + 1
		case '\\':
			i++
		}
	}
	m := mistakef(Range{s.at, s.at + min(i, len(rest))}, "unterminated string")
	if strings.ContainsRune(s.text[m.Start:m.End], '\u201d') {
		m.hint("U+201D, " + diag.Pasted['\u201d'] + ", does not end a string")
	}
	panic(m)
}

// mistake is a syntax error on its way out of the scanner or parser.
type mistake struct {
	Range
	diagnostic *diag.Diagnostic
	fatal      bool // nothing after it is worth reading
	unfinished bool // more text could mend it
}

func mistakef(where Range, format string, args ...any) *mistake {
	return &mistake{Range: where, diagnostic: diag.Errorf(diag.Span{}, format, args...)}
}

func fatal(where Range, format string, args ...any) *mistake {
	m := mistakef(where, format, args...)
	m.fatal = true
	return m
}

func unfinished(where Range, format string, args ...any) *mistake {
	m := fatal(where, "syntax: "+format, args...)
	m.unfinished = true
	return m
}

func (m *mistake) hint(text string) *mistake {
	m.diagnostic.Hint = text
	return m
}

// attempt runs step, and returns the mistake that stopped it, if any.
func attempt(step func()) (m *mistake) {
	defer func() {
		if r := recover(); r != nil {
			var ok bool
			if m, ok = r.(*mistake); !ok {
				panic(r)
			}
		}
	}()
	step()
	return nil
}
