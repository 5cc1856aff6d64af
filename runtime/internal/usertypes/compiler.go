package usertypes

import (
	"debug/dwarf"
	"slices"
	"strconv"
	"strings"

	"sonde/usym/debuginfo"
)

// The languages that keep to the platform's convention: DWARF 5, section 7.12, and its later additions.
var (
	versionsOfC         = []int{0x01, 0x02, 0x0c, 0x10, 0x1d, 0x2c, 0x3e} // with Objective-C
	versionsOfCPlusPlus = []int{0x04, 0x11, 0x19, 0x1a, 0x21, 0x2a, 0x2b, 0x3a}
)

const languageRust = 0x1c

// compiler is what a unit says of how it was built.
type compiler struct {
	// Any other compiler than GCC and Go's is taken to be built on LLVM.
	isGCC, isGo      bool
	isC, isCPlusPlus bool
	// clang is its major version, or 0.
	clang int
	// flags are recorded by GCC alone, unless it is told not to.
	flags []string
}

func compilerOf(e *debuginfo.Entry) compiler {
	producer, language := e.Unit().Text(dwarf.AttrProducer), number(e.Abstract().Unit(), dwarf.AttrLanguage)
	if language == 0 { // dwz leaves it out of the units that it makes.
		language = number(e.Unit(), dwarf.AttrLanguage)
	}
	c := compiler{
		isGCC: strings.HasPrefix(producer, "GNU "), isGo: inGo(e),
		isC: slices.Contains(versionsOfC, language), isCPlusPlus: slices.Contains(versionsOfCPlusPlus, language),
		flags: slices.DeleteFunc(strings.Fields(producer), func(word string) bool { return word[0] != '-' }),
	}
	if _, version, ok := strings.Cut(producer, "clang version "); ok {
		major, _, _ := strings.Cut(version, ".")
		c.clang, _ = strconv.Atoi(major)
	}
	return c
}

func (c compiler) isLLVM() bool { return !c.isGCC && !c.isGo }

// mayHaveOptimised goes by the flags, or by what the function's entry has.
func (c compiler) mayHaveOptimised(function *debuginfo.Entry) bool {
	if !c.isGCC {
		return c.isGo || function.ListsCalls()
	}
	for _, flag := range slices.Backward(c.flags) {
		if strings.HasPrefix(flag, "-O") {
			return flag != "-O0"
		}
	}
	return len(c.flags) == 0
}

// tracksVariables reports whether optimised code has locations that follow its variables from place to place.
func (c compiler) tracksVariables() bool { return !slices.Contains(c.flags, "-fno-var-tracking") }
