package lang

import (
	"sonde/lang/diag"
	"sonde/lang/internal/format"
)

// Format returns a script in the standard layout, with the same meaning and comments. The error is a diag.List.
func Format(file *diag.File) (string, error) { return format.Script(file) }
