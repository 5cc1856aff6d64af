package arm64_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/arch/arm64"
)

var (
	line       = regexp.MustCompile(`(?m)^ *([0-9a-f]+):\t([0-9a-f]{8}) \t(\S+)\t?([^/<\n]*)`)
	branches   = regexp.MustCompile(`^(b|bl|b\.\w+|cbn?z|tbn?z|br|blr|ret)$`)
	accesses   = regexp.MustCompile(`^(ld|st)(u?r(s?[bhw])?|n?p(sw)?)$`)
	onlyReads  = regexp.MustCompile(`^(st.*|c?cm[np]|tst|msr)$`)
	general    = regexp.MustCompile(`\b[wx](\d+)\b`)
	hasNoIndex = regexp.MustCompile(`\[\w+(, #-?\d+)?\]`)
)

func name(register uint8) string {
	if register == arm64.SP {
		return "sp"
	}
	return fmt.Sprint("x", register)
}

// operand writes the memory operand as objdump does.
func operand(a arm64.Access) string {
	switch {
	case a.Step != 0 && a.Offset == 0:
		return fmt.Sprintf("[%s], #%d", name(a.Base), a.Step)
	case a.Step != 0:
		return fmt.Sprintf("[%s, #%d]!", name(a.Base), a.Offset)
	case a.Offset != 0:
		return fmt.Sprintf("[%s, #%d]", name(a.Base), a.Offset)
	}
	return "[" + name(a.Base) + "]"
}

func disagreement(i arm64.Inst, at uint64, mnemonic, operands string) string {
	branch := i.Branch(at)
	access, isAccess := i.Access()
	_, _, isLiteral := i.Literal(at)
	_, address, _, isAddress := i.Address(at)
	switch {
	case !i.IsAllocated():
		return "is unknown"
	case (branch.Kind != arm64.NoBranch) != branches.MatchString(mnemonic), branch.Direct && !strings.HasSuffix(operands, fmt.Sprintf("%x", branch.Target)):
		return fmt.Sprintf("is the branch %+v", branch)
	case isAddress != strings.HasPrefix(mnemonic, "adr"), isAddress && !strings.HasSuffix(operands, fmt.Sprintf(" %x", address)):
		return fmt.Sprintf("has the address %#x", address)
	case (isAccess || isLiteral) != accesses.MatchString(mnemonic), isAccess && access.Loads != (mnemonic[0] == 'l'),
		isAccess && hasNoIndex.MatchString(operands) && !strings.HasSuffix(operands, operand(access)):
		return fmt.Sprintf("is the access %+v", access)
	}
	reads, writes := i.Uses()
	for _, match := range general.FindAllStringSubmatchIndex(operands, -1) {
		register, _ := strconv.Atoi(operands[match[2]:match[3]])
		isResult := match[0] == 0 && branch.Kind == arm64.NoBranch && !onlyReads.MatchString(mnemonic)
		if isResult && !writes.Has(uint8(register)) || !(reads | writes).Has(uint8(register)) {
			return fmt.Sprintf("reads %#x and writes %#x", reads, writes)
		}
	}
	return ""
}

func TestAgreesWithObjdump(t *testing.T) {
	const tools = "aarch64-linux-gnu-"
	listing := fixture.Bytes(t, fixture.Build(t, tools+"objdump -d $("+tools+"gcc -print-file-name=libc.so.6) | sort -u -k2,2 >listing", tools+"gcc"), "listing")
	lines, wrong := line.FindAllStringSubmatch(string(listing), -1), map[string]bool{}
	if len(lines) < 10_000 {
		t.Fatalf("the C library has %d instructions", len(lines))
	}
	for _, fields := range lines {
		at, _ := strconv.ParseUint(fields[1], 16, 64)
		word, _ := strconv.ParseUint(fields[2], 16, 32)
		if problem := disagreement(arm64.Inst(word), at, fields[3], strings.TrimSpace(fields[4])); problem != "" && !wrong[fields[3]] {
			wrong[fields[3]] = true
			t.Errorf("%s %s", fields[0], problem)
		}
	}
}
