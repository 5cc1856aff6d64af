package main

import (
	"os"

	"sonde/lang"
	"sonde/lang/diag"
	"sonde/runtime/safefile"
)

// printFormatted writes a script in the standard layout, to the file at path if there is one.
func printFormatted(script *diag.File, path string) error {
	text, err := lang.Format(script)
	if err != nil {
		return err
	}
	if path != "" {
		return safefile.Write(path, []byte(text))
	}
	_, err = os.Stdout.WriteString(text)
	return err
}
