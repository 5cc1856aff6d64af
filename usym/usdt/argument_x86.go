package usdt

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"sonde/usym/elffile"
)

// x86Syntax is AT&T's.
type x86Syntax struct{}

var x86Operand = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:%(\w+)|\$(.+)|(%fs:)?([^%()]*)(?:\((?:%(\w+))?(?:,%(\w+)(?:,([1248]))?)?\))?)$`)
})

func (x86Syntax) operand(d decoder, text string) (a Argument, err error) {
	m := x86Operand().FindStringSubmatch(text)
	if m == nil {
		return a, errUnknownForm
	}
	register, immediate, segment, displacement, base, index, scale := m[1], m[2], m[3], m[4], m[5], m[6], m[7]
	switch {
	case register != "":
		if len(register) == 2 && register[1] == 'h' {
			a.Offset = 8
		}
		a.Register, err = x86Register(register)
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
	a.Register, problems[1] = x86Register(base)
	a.Index, problems[2] = x86Register(index)
	if a.Register == "ip" {
		// symbol(%rip) stands for the symbol, wherever the file is loaded.
		a.Offset -= int64(d.Address)
	}
	return a, errors.Join(problems[:]...)
}

func (x86Syntax) threadLocals(f *elffile.File, relocation string) (start uint64, ok bool) {
	distance, _ := f.ThreadLocalsStart() // A program's linker turns dtpoff into tpoff.
	return uint64(distance), relocation == "tpoff" || relocation == "dtpoff"
}

// x86Register returns the register that a name such as eax, sil or r9d is part of.
func x86Register(name string) (string, error) {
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
