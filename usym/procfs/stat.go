package procfs

import (
	"fmt"
	"strconv"
	"strings"
)

// The fields of a stat file, as proc(5) numbers them.
const (
	taskFlags      = 9
	StartTime      = 22 // in hundredths of a second since boot
	ResidentPages  = 24
	StackStart     = 28
	pendingSignals = 31
)

// Stat returns a field of a process's stat file, or false if the process has gone.
func Stat(pid, field int) (uint64, bool) {
	if field == StackStart {
		pid = LiveThread(pid)
	}
	return readStat(pid)(field)
}

func readStat(pid int) func(field int) (uint64, bool) {
	const afterName = 3
	text, _ := readText(Folder(pid) + "/stat")
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	return func(field int) (uint64, bool) {
		if field-afterName >= len(fields) {
			return 0, false
		}
		value, err := strconv.ParseUint(fields[field-afterName], 10, 64)
		return value, err == nil
	}
}

// Status returns the numbers, at least one, on a line of a process's status file.
func Status(pid int, name string) ([]int, error) {
	text, err := readText(Folder(pid) + "/status")
	if err != nil {
		return nil, fmt.Errorf("the status of process %d: %w", pid, err)
	}
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	var numbers []int
	for field := range strings.FieldsSeq(line) {
		if number, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, number)
		}
	}
	if numbers == nil {
		return nil, fmt.Errorf("the status of process %d has no %s", pid, name)
	}
	return numbers, nil
}
