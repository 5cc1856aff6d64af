package usdt

import (
	"debug/elf"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"sonde/usym/elffile"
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
	// ThreadLocal says that the place in memory is counted from the thread pointer.
	ThreadLocal bool
}

// A decoder reads the arguments of a site.
type decoder struct {
	Site
	debugFile func() *elffile.File
}

// Arguments decodes the site's arguments, each an operand in the assembler's
// syntax with its size in front: -4@8(%rbp). Of 16 bytes, it gives the low 8.
// debugFile returns the file that has the symbols that were stripped, or nil.
func (s Site) Arguments(debugFile func() *elffile.File) []Argument {
	var arguments []Argument
	for text := range strings.FieldsSeq(strings.ReplaceAll(s.arguments, ", ", ",")) {
		a, err := decoder{s, debugFile}.parse(text)
		if err != nil {
			a = Argument{Size: 8, Err: fmt.Errorf("argument %d of %s:%s (%s) cannot be read: %w", len(arguments), s.Provider, s.Name, text, err)}
		}
		arguments = append(arguments, a)
	}
	return arguments
}

var operandSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(-?)(?:([1248])|16)f?@)?(?:%(\w+)|\$(.+)|(%fs:)?([^%()]*)(?:\((?:%(\w+))?(?:,%(\w+)(?:,([1248]))?)?\))?)$`)
})

func (d decoder) parse(text string) (a Argument, err error) {
	m := operandSyntax().FindStringSubmatch(text)
	if m == nil {
		return a, errors.New("its form is unknown")
	}
	sign, size, register, immediate, segment, displacement, base, index, scale := m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8], m[9]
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
		a.Offset, err = d.evaluate(immediate)
		return a, err
	case displacement == "" && base == "" && index == "":
		return a, errors.New("it is empty")
	}
	a.Storage, a.Scale, a.ThreadLocal = InMemory, digit(scale, 1), segment != ""
	var problems [3]error
	a.Offset, problems[0] = d.evaluate(displacement)
	a.Register, problems[1] = fullRegister(base)
	a.Index, problems[2] = fullRegister(index)
	if a.Register == "ip" {
		// symbol(%rip) stands for the symbol, wherever the file is loaded.
		a.Offset -= int64(d.Address)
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
func (d decoder) evaluate(expression string) (sum int64, err error) {
	for term := range strings.SplitSeq(strings.ReplaceAll(expression, "-", "+-"), "+") {
		term, negative := strings.CutPrefix(term, "-")
		if term == "" {
			continue
		}
		value, err := strconv.ParseUint(term, 0, 64)
		if err != nil {
			if value, err = d.symbol(term); err != nil {
				return 0, err
			}
		}
		if negative {
			value = -value
		}
		sum += int64(value)
	}
	return sum, nil
}

// symbol returns what the linker makes of a name, or of a thread-local one such as depth@tpoff.
func (d decoder) symbol(term string) (uint64, error) {
	name, relocation, _ := strings.Cut(term, "@")
	lookup, start := (*elffile.File).Lookup, uint64(0)
	switch strings.ToLower(relocation) {
	case "":
	case "tpoff", "dtpoff":
		lookup = (*elffile.File).ThreadLocals
		// A program's block ends at the thread pointer, and its linker turns dtpoff into tpoff.
		if block := d.file.Segment(elf.PT_TLS); block != nil && d.file.IsProgram() {
			start = -(block.Memsz + -(block.Vaddr+block.Memsz)&(max(block.Align, 1)-1))
		}
	default:
		return 0, fmt.Errorf("the relocation @%s is unknown", relocation)
	}
	symbols, _ := lookup(d.file, name)
	if len(symbols) == 0 && d.debugFile() != nil {
		symbols, _ = lookup(d.debugFile(), name)
	}
	if len(symbols) != 1 {
		return 0, fmt.Errorf("%s has %d symbols called %s", d.file.Path, len(symbols), name)
	}
	return start + symbols[0].Address, nil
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
