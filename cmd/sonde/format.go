package main

import (
	"errors"

	"sonde/lang/diag"
)

func printFormatted(*diag.File, string) error { return errors.New("no formatter") }
