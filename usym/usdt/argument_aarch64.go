package usdt

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"sonde/usym/elffile"
)

// arm64Syntax has x0, 5, [sp, 16], [x0, x1, lsl 3] and [x0, :lo12:table]. Clang puts # before a number.
type arm64Syntax struct{}

var (
	arm64Memory = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\[(\w+)(?:,(x\d+)(?:,lsl ([0-4]))?|,(:lo12:)?([^,:]+))?\]$`)
	})
	arm64AnyName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:[xwbhsdqvz]\d+(?:\.\w+)?|w?sp)$`) })
	arm64Integers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[xw]([12]?\d|30)$`) })
)

func (arm64Syntax) operand(d decoder, text string) (a Argument, err error) {
	text = strings.ReplaceAll(text, "#", "")
	switch {
	case text == "":
		return a, errors.New("it is empty")
	case text == "xzr", text == "wzr":
		return Argument{Storage: Immediate}, nil
	case arm64AnyName().MatchString(text):
		a.Register, err = arm64Register(text)
		return a, err
	case text[0] != '[':
		a.Storage = Immediate
		a.Offset, err = d.evaluate(text)
		return a, err
	}
	m := arm64Memory().FindStringSubmatch(text)
	if m == nil {
		return a, errUnknownForm
	}
	base, index, shift, withinPage, displacement := m[1], m[2], m[3], m[4], m[5]
	a.Storage, a.Scale = InMemory, 1<<digit(shift, 0)
	var problems [3]error
	a.Offset, problems[0] = d.evaluate(displacement)
	a.Register, problems[1] = arm64Register(base)
	if index != "" {
		a.Index, problems[2] = arm64Register(index)
	}
	if withinPage != "" { // The register has the rest of the address.
		a.Offset &= 0xfff
	}
	return a, errors.Join(problems[:]...)
}

// No operand names a thread-local variable: the code first puts its address in a register.
func (arm64Syntax) threadLocals(*elffile.File, string) (uint64, bool) { return 0, false }

func arm64Register(name string) (string, error) {
	if name == "sp" || name == "wsp" {
		return "sp", nil
	}
	if m := arm64Integers().FindStringSubmatch(name); m != nil {
		return "r" + m[1], nil
	}
	return "", fmt.Errorf("a probe cannot see the register %s", name)
}
