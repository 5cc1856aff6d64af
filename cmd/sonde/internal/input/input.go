// Package input reads the user's scripts, and tells them what went wrong.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"

	"sonde/lang"
	"sonde/lang/diag"
)

// Read reads the script in a file, or in standard input if the name is "-".
func Read(name string) (*diag.File, error) {
	file := os.Stdin
	if name == "-" {
		name = "stdin"
	} else {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("failed to open file '%s': %w", name, errors.Unwrap(err))
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, lang.MaxScriptBytes+1))
	if len(text) > lang.MaxScriptBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a script", name, lang.MaxScriptBytes>>20)
	}
	return diag.NewFile(name, string(text)), err
}

// Complain prints an error. A diagnostic already says that it is one.
func Complain(w io.Writer, err error) {
	var one *diag.Diagnostic
	var several diag.List
	if errors.As(err, &one) || errors.As(err, &several) {
		fmt.Fprintln(w, err)
	} else {
		fmt.Fprintln(w, "ERROR:", err)
	}
}
