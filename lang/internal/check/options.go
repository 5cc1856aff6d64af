package check

import (
	"sonde/lang/host"
	"sonde/lang/probe"
)

// Options is everything besides its text that a script's meaning depends on.
type Options struct {
	System    host.System
	LookupEnv func(name string) (string, bool) // nil for an empty environment

	Positional []string          // $1, $2...
	Named      map[string]string // for getopt: --name=value; a bare --name has the value "true"

	IncludeDirs []string // -I
	Includes    []string // --include

	Unsafe   bool // --unsafe
	HasChild bool // -c
	// Timeline has each printed event say when and where it happened.
	Timeline bool

	// Awaits is nil unless files that are loaded later get probes too. It reports whether
	// a user probe that has no target is to be waited for.
	Awaits func(probe.AttachPoint) bool

	// Interactive makes maps roomy enough for later entries, and lets
	// an entry be statements or an expression, which become a begin probe.
	Interactive bool
}
