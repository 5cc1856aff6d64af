// Package check turns syntax into a checked program.
package check
