package v8

// V8 does not keep a method's class: an Error's stack takes it from the receiver, which inlined code lacks.
// So it is read from the source. That needs only the brackets, and enough of the tokens to tell them from text.

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// A token is a word, a literal or one other character.
type token []uint16

func (t token) is(text string) bool {
	if len(t) != len(text) {
		return false
	}
	for i, unit := range t {
		if unit != uint16(text[i]) {
			return false
		}
	}
	return true
}

func (t token) isOneOf(texts ...string) bool { return slices.ContainsFunc(texts, t.is) }
func (t token) isName() bool                 { return len(t) > 0 && inWord(t[0]) && (t[0] < '0' || t[0] > '9') }
func (t token) String() string               { return string(utf16.Decode(t)) }

func isSpace(unit uint16) bool {
	return unit <= ' ' || unit >= 0xa0 && strings.ContainsRune("\u00a0\u2028\u2029\u3000\ufeff", rune(unit))
}

func inWord(unit uint16) bool {
	return unit|0x20-'a' < 26 || unit-'0' < 10 || unit == '_' || unit == '$' || unit == '#' || unit == '\\' || unit >= 0x80 && !isSpace(unit)
}

// A bracket is one that is open.
type bracket struct {
	closer uint16
	// class is the one whose body it holds, and heading one whose body will be the next brace within it.
	class, heading string
	// condition says that a statement follows it, and template that text does.
	condition, template bool
}

type classScanner struct {
	source []uint16
	at     int
	open   []bracket
	// recent has the last tokens, the latest first.
	recent [9]token
	// afterValue says that a slash would divide, and not start a regular expression.
	afterValue bool
	members    map[int32]string
}

// findMembers returns the class of each position at which a member's function may start. It gives none for
// a source whose brackets do not match, for then it has taken some text for code. One may be cut short.
func findMembers(source []uint16) map[int32]string {
	s := &classScanner{source: source, open: []bracket{{}}, members: map[int32]string{}}
	if s.startsWith("#!") {
		s.skipLine()
	}
	for s.skipSpace(); s.at < len(source); s.skipSpace() {
		start := s.at
		if !s.takeToken() {
			return nil
		}
		copy(s.recent[1:], s.recent[:])
		s.recent[0] = source[start:s.at]
		if !s.follow(int32(start)) {
			return nil
		}
	}
	return s.members
}

func (s *classScanner) startsWith(text string) bool {
	return token(s.source[s.at:min(s.at+len(text), len(s.source))]).is(text)
}

func (s *classScanner) skipLine() {
	for s.at < len(s.source) && !endsLine(s.source[s.at]) {
		s.at++
	}
}

// skipSpace skips comments too.
func (s *classScanner) skipSpace() {
	for s.at < len(s.source) {
		switch {
		case isSpace(s.source[s.at]):
			s.at++
		case s.startsWith("//"):
			s.skipLine()
		case s.startsWith("/*"):
			for s.at += 2; s.at < len(s.source) && !s.startsWith("*/"); {
				s.at++
			}
			s.at = min(s.at+2, len(s.source))
		default:
			return
		}
	}
}

// takeToken reports whether the next is well formed. A piece of a template ends with its quote, or opens a bracket.
func (s *classScanner) takeToken() bool {
	first, afterValue := s.source[s.at], s.afterValue
	s.at, s.afterValue = s.at+1, true
	switch {
	case inWord(first):
		start := s.at - 1
		for s.at < len(s.source) && inWord(s.source[s.at]) {
			s.at++
		}
		s.afterValue = s.recent[0].is(".") || !token(s.source[start:s.at]).isOneOf(
			"return", "typeof", "case", "in", "of", "instanceof", "void", "delete", "throw", "else", "do", "yield", "await")
	case first == '"', first == '\'', first == '/' && !afterValue:
		return s.skipText(first)
	case first == '}' && s.open[len(s.open)-1].template:
		s.open = s.open[:len(s.open)-1]
		fallthrough
	case first == '`':
		return s.skipText('`')
	case (first == '+' || first == '-') && s.at < len(s.source) && s.source[s.at] == first:
		s.at, s.afterValue = s.at+1, afterValue
	default:
		s.afterValue = first == ']'
	}
	return true
}

func (s *classScanner) skipText(quote uint16) bool {
	for inSet := false; s.at < len(s.source); {
		unit := s.source[s.at]
		switch s.at++; {
		case unit == '\\' && s.startsWith("\r\n"):
			s.at += 2
		case unit == '\\':
			s.at = min(s.at+1, len(s.source))
		case unit == quote && !inSet:
			return true
		case quote == '`' && unit == '$' && s.startsWith("{"):
			s.at, s.afterValue, s.open = s.at+1, false, append(s.open, bracket{closer: '}', template: true})
			return true
		case quote != '`' && unit == '\n':
			return false
		case quote == '/' && (unit == '[' || unit == ']'):
			inSet = unit == '['
		}
	}
	return true
}

// follow notes what the latest token means for classes, and reports whether it fits the brackets.
func (s *classScanner) follow(start int32) bool {
	latest, previous, within := s.recent[0], s.recent[1], &s.open[len(s.open)-1]
	if previous.is("class") && !s.recent[2].is(".") && (latest.isName() || latest.is("{")) {
		within.heading = s.className()
	}
	// A function starts at its parameters, or else an arrow at its first token.
	if within.class != "" && (latest.is("(") && !previous.is("constructor") || previous.is("=") && !latest.is("class")) {
		s.members[start] = within.class
	}
	if len(latest) != 1 {
		return true
	}
	switch latest[0] {
	case '(':
		if class := s.prototypeOwner(); class != nil {
			s.members[start] = class.String()
		}
		s.open = append(s.open, bracket{closer: ')', condition: previous.isOneOf("if", "while", "for", "with") && !s.recent[2].is(".")})
	case '[':
		s.open = append(s.open, bracket{closer: ']'})
	case '{':
		class := within.heading
		within.heading, s.open = "", append(s.open, bracket{closer: '}', class: class})
	case ')', ']', '}':
		if latest[0] != within.closer {
			return false
		}
		s.afterValue, s.open = latest[0] != '}' && !within.condition, s.open[:len(s.open)-1]
	}
	return true
}

// className is for the token after "class". A class with no name has that of the variable that it is given to, or "".
func (s *classScanner) className() string {
	switch {
	case !s.recent[0].isOneOf("extends", "{"):
		return s.recent[0].String()
	case s.recent[2].is("=") && s.recent[3].isName() && !s.recent[4].is("."):
		return s.recent[3].String()
	}
	return ""
}

// prototypeOwner returns Cart after "Cart.prototype.total = function total(". V8 infers that only for a function with no name.
func (s *classScanner) prototypeOwner() token {
	if r := &s.recent; r[2].is("function") && r[3].is("=") && r[5].is(".") && r[6].is("prototype") && r[7].is(".") && r[8].isName() {
		return r[8]
	}
	return nil
}
