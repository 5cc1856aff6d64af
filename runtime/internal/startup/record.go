//go:build !cgo

package startup

var recorded State

// Inherited returns the state at sonde's first instruction.
func Inherited() State { return recorded }
