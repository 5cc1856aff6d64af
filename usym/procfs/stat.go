package procfs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// The fields of a stat file, as proc(5) numbers them.
const (
	StartTime  = 22 // in hundredths of a second since boot
	StackStart = 28
)

// Stat returns a field of a process's stat file, or false if the process has gone.
func Stat(pid, field int) (uint64, bool) {
	const afterName = 3
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if field-afterName >= len(fields) {
		return 0, false
	}
	value, err := strconv.ParseUint(fields[field-afterName], 10, 64)
	return value, err == nil
}
