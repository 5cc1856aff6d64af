package hotspot

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The C library has most kinds of instruction, those for vectors too.
func TestInstructionsHaveTheLengthsThatObjdumpGives(t *testing.T) {
	program := filepath.Join(t.TempDir(), "lengths")
	if output, err := exec.Command("gcc", "-o", program, "testdata/lengths.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	listing, err := exec.Command("sh", "-c", "objdump -d --insn-width=16 $(gcc -print-file-name=libc.so.6)").Output()
	if err != nil {
		t.Fatal(err)
	}
	// HotSpot's compilers make none of these.
	unused := regexp.MustCompile(`^(f|syscall|xbegin|ud2|data16|rep|\(bad)`)
	var words strings.Builder
	var lines []string
	var lengths []int
	for line := range strings.Lines(string(listing)) {
		if columns := strings.Split(line, "\t"); len(columns) == 3 && !unused.MatchString(columns[2]) {
			code, _ := hex.DecodeString(strings.ReplaceAll(columns[1], " ", ""))
			lines, lengths = append(lines, line), append(lengths, len(code))
			fmt.Fprintf(&words, "%x\n", binary.LittleEndian.Uint64(append(code, make([]byte, 8)...)))
		}
	}
	measure := exec.Command(program)
	measure.Stdin = strings.NewReader(words.String())
	output, err := measure.Output()
	got := strings.Fields(string(output))
	if err != nil || len(got) != len(lines) || len(lines) < 100000 {
		t.Fatalf("%d lengths of %d instructions: %v", len(got), len(lines), err)
	}
	for i, line := range lines {
		if got[i] != strconv.Itoa(lengths[i]) {
			t.Fatalf("%s bytes for %s", got[i], line)
		}
	}
}
