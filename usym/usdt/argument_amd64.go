package usdt

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Storage says where an argument is.
type Storage uint8

// The places of arguments.
const (
	// InRegister is in Register, shifted right by Offset bits.
	InRegister Storage = iota
	// InMemory is at Register + Index*Scale + Offset. Either register may be absent.
	InMemory
	// Immediate is Offset itself.
	Immediate
)

// Argument is one argument at one site. Registers are named as in pt_regs
// ("ax", "r8"), and "ip" holds the site's own address.
type Argument struct {
	// Err says why the argument cannot be read. The others may still be.
	Err error

	Size            int
	Signed          bool
	Storage         Storage
	Register, Index string
	Scale           int
	Offset          int64
}

// Arguments decodes the site's arguments, each an operand in the assembler's
// syntax with its size in front: -4@8(%rbp).
func (s Site) Arguments() []Argument {
	var arguments []Argument
	for text := range strings.FieldsSeq(strings.ReplaceAll(s.arguments, ", ", ",")) {
		a, err := s.parse(text)
		if err != nil {
			a = Argument{Size: 8, Err: fmt.Errorf("argument %d of %s:%s (%s) cannot be read: %w", len(arguments), s.Provider, s.Name, text, err)}
		}
		arguments = append(arguments, a)
	}
	return arguments
}

var operandSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(-?)([1248])f?@)?(?:%(\w+)|\$(.+)|([^%()]*)(?:\((?:%(\w+))?(?:,%(\w+)(?:,([1248]))?)?\))?)$`)
})

func (s Site) parse(text string) (a Argument, err error) {
	m := operandSyntax().FindStringSubmatch(text)
	if m == nil {
		return a, errors.New("its form is unknown")
	}
	sign, size, register, immediate, displacement, base, index, scale := m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8]
	a.Size, a.Signed = digit(size, 8), sign != ""
	switch {
	case register != "":
		if len(register) == 2 && register[1] == 'h' {
			a.Offset = 8
		}
		a.Register, err = fullRegister(register)
		return a, err
	case immediate != "":
		a.Storage = Immediate
		a.Offset, err = s.evaluate(immediate)
		return a, err
	case displacement == "" && base == "" && index == "":
		return a, errors.New("it is empty")
	}
	a.Storage, a.Scale = InMemory, digit(scale, 1)
	var problems [3]error
	a.Offset, problems[0] = s.evaluate(displacement)
	a.Register, problems[1] = fullRegister(base)
	a.Index, problems[2] = fullRegister(index)
	if a.Register == "ip" {
		// symbol(%rip) stands for the symbol, wherever the file is loaded.
		a.Offset -= int64(s.Address)
	}
	return a, errors.Join(problems[:]...)
}

func digit(text string, absent int) int {
	if text == "" {
		return absent
	}
	return int(text[0] - '0')
}

// evaluate adds up numbers and symbols, as in 16+table or table-4.
func (s Site) evaluate(expression string) (sum int64, err error) {
	for term := range strings.SplitSeq(strings.ReplaceAll(expression, "-", "+-"), "+") {
		term, negative := strings.CutPrefix(term, "-")
		if term == "" {
			continue
		}
		value, err := strconv.ParseUint(term, 0, 64)
		if err != nil {
			symbols, _ := s.file.Lookup(term)
			if len(symbols) != 1 {
				return 0, fmt.Errorf("%s has %d symbols called %s", s.file.Path, len(symbols), term)
			}
			value = symbols[0].Address
		}
		if negative {
			value = -value
		}
		sum += int64(value)
	}
	return sum, nil
}

// fullRegister returns the register that a name such as eax, sil or r9d is part of.
func fullRegister(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	for _, full := range []string{"ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip"} {
		low, high := full+"l", ""
		if full[1] == 'x' {
			low, high = full[:1]+"l", full[:1]+"h"
		}
		if name == full || name == "r"+full || name == "e"+full || name == low || name == high {
			return full, nil
		}
	}
	for n := 8; n < 16; n++ {
		if full := "r" + strconv.Itoa(n); strings.TrimRight(name, "dwb") == full {
			return full, nil
		}
	}
	return "", fmt.Errorf("a probe cannot see the register %s", name)
}
