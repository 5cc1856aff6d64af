package child

import (
	"errors"
	"fmt"
	"strings"
)

// split cuts a command into words by the shell's rules for quotes and backslashes.
// Nothing is expanded, and characters such as | and > are ordinary.
func split(command string) ([]string, error) {
	var (
		words  []string
		word   strings.Builder
		inWord bool
		quote  byte
	)
	for i := 0; i < len(command); i++ {
		c := command[i]
		switch {
		case c == '\\' && i+1 < len(command) && escapes(quote, command[i+1]):
			if i++; command[i] != '\n' { // A backslash and a newline join two lines.
				word.WriteByte(command[i])
				inWord = true
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t' || c == '\n'):
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
		default:
			word.WriteByte(c)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the command has no closing %c", quote)
	}
	if inWord {
		words = append(words, word.String())
	}
	if len(words) == 0 {
		return nil, errors.New("the command is empty")
	}
	return words, nil
}

// escapes reports whether a backslash before c is special inside the quote (0 for none).
func escapes(quote, c byte) bool {
	return quote == 0 || quote == '"' && strings.IndexByte("$`\"\\\n", c) >= 0
}
