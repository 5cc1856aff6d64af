package scope

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// outermostNamespace is the kernel's PROC_PID_INIT_INO.
const outermostNamespace = 0xEFFFFFFC

func pidNamespace(process string) (stat unix.Stat_t, err error) {
	if err := unix.Stat("/proc/"+process+"/ns/pid", &stat); err != nil {
		return stat, fmt.Errorf("pid namespace of process %s: %w", process, err)
	}
	return stat, nil
}

// InOutermostNamespace reports whether sonde sees processes by the kernel's own ids.
func InOutermostNamespace() (bool, error) {
	namespace, err := pidNamespace("self")
	return namespace.Ino == outermostNamespace, err
}

// readGlobalID leaves in R0 the current process's id in the outermost namespace.
func readGlobalID() asm.Instructions {
	return asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32)}
}

// readProcessID returns instructions that leave in R0 the current process's id in the pid
// namespace of the given one, or 0 if it is in another.
func readProcessID(process string) (asm.Instructions, error) {
	namespace, err := pidNamespace(process)
	if namespace.Ino == outermostNamespace {
		return readGlobalID(), nil
	}
	kernelDevice := unix.Major(namespace.Dev)<<20 | unix.Minor(namespace.Dev)
	return asm.Instructions{
		asm.LoadImm(asm.R1, int64(kernelDevice), asm.DWord),
		asm.LoadImm(asm.R2, int64(namespace.Ino), asm.DWord),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -8),
		asm.Mov.Imm(asm.R4, 8),
		asm.FnGetNsCurrentPidTgid.Call(),
		asm.LoadMem(asm.R0, asm.RFP, -4, asm.Word),
	}, err
}

// statusNumbers returns the numbers, at least one, on a line of a process's status file.
func statusNumbers(pid int, name string) ([]int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return nil, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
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
