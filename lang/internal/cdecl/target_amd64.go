package cdecl

import _ "embed"

// The names of this architecture.
const (
	goArch     = "amd64"
	kernelArch = "x86"
	multiarch  = "x86_64-linux-gnu"
)

//go:embed predefined_amd64.h
var predefined string
