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

// Argument is one argument at one site. Registers are named as in pt_regs,
// and the program counter holds the site's own address.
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
	syntax    syntax
	debugFile func() *elffile.File
}

// Arguments decodes the site's arguments, each an operand in the assembler's
// syntax with its size in front: -4@8(%rbp). Of 16 bytes, it gives the low 8.
// debugFile returns the file that has the symbols that were stripped, or nil.
func (s Site) Arguments(debugFile func() *elffile.File) []Argument {
	var arguments []Argument
	for _, text := range oneArgument().FindAllString(strings.ReplaceAll(s.arguments, ", ", ","), -1) {
		a, err := decoder{s, syntaxes[s.file.Machine], debugFile}.parse(text)
		if err != nil {
			a = Argument{Size: 8, Err: fmt.Errorf("argument %d of %s:%s (%s) cannot be read: %w", len(arguments), s.Provider, s.Name, text, err)}
		}
		arguments = append(arguments, a)
	}
	return arguments
}

// Spaces part the arguments, except within brackets.
var oneArgument = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:\[[^\]]*\]|\S)+`) })

// A syntax is how one processor's assembler writes operands.
type syntax interface {
	// operand returns where an argument is.
	operand(d decoder, text string) (Argument, error)
	// threadLocals returns where the offsets of a relocation count from, if it is one for thread-local variables.
	threadLocals(f *elffile.File, relocation string) (start uint64, ok bool)
}

var syntaxes = map[elf.Machine]syntax{elf.EM_X86_64: x86Syntax{}, elf.EM_AARCH64: arm64Syntax{}}

var errUnknownForm = errors.New("its form is unknown")

var sizeSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:(-?)(?:([1248])|16)f?@)?`) })

func (d decoder) parse(text string) (Argument, error) {
	if d.syntax == nil {
		return Argument{}, errUnknownForm
	}
	m := sizeSyntax().FindStringSubmatch(text)
	prefix, sign, size := m[0], m[1], m[2]
	a, err := d.syntax.operand(d, text[len(prefix):])
	a.Size, a.Signed = digit(size, 8), sign != ""
	return a, err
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
	if relocation != "" {
		var known bool
		if start, known = d.syntax.threadLocals(d.file, strings.ToLower(relocation)); !known {
			return 0, fmt.Errorf("the relocation @%s is unknown", relocation)
		}
		lookup = (*elffile.File).ThreadLocals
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
