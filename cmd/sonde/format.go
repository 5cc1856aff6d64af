package main

import (
	"os"

	"sonde/lang"
	"sonde/lang/diag"
)

// printFormatted writes a script in the standard layout, to the file at path if there is one.
func printFormatted(script *diag.File, path string) error {
	text, err := lang.Format(script)
	if err != nil {
		return err
	}
	if path != "" {
		return os.WriteFile(path, []byte(text), 0o666)
	}
	_, err = os.Stdout.WriteString(text)
	return err
}
