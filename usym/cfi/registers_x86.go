package cfi

import (
	"sonde/usym/arch"
	"sonde/usym/arch/x86"
)

// Register is a register's number in DWARF.
type Register = arch.Register

// The registers of the x86-64 psABI that a walk follows, as package x86 numbers
// them. RIP doubles as the column of the return address.
const (
	RAX Register = x86.RAX + iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
	NumRegisters
)

// WordSize is the size of an address and of a stack slot.
const WordSize = x86.WordSize
