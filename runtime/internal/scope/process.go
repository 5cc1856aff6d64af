package scope

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// outermostNamespace is the kernel's PROC_PID_INIT_INO.
const outermostNamespace = 0xEFFFFFFC

// self is sonde's folder in /proc, whichever pid namespace that belongs to.
const self = "/proc/self"

func pidNamespace(folder string) (stat unix.Stat_t, err error) {
	if err := unix.Stat(folder+"/ns/pid", &stat); err != nil {
		return stat, fmt.Errorf("pid namespace of %s: %w", folder, err)
	}
	return stat, nil
}

// InOutermostNamespace reports whether sonde sees processes by the kernel's own ids.
func InOutermostNamespace() (bool, error) {
	namespace, err := pidNamespace(self)
	return namespace.Ino == outermostNamespace, err
}

// readGlobalID leaves in R0 the current process's id in the outermost namespace.
func readGlobalID() asm.Instructions {
	return asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32)}
}

// ReadProcessID returns instructions that leave in R0 the current process's id as sonde sees it. They use the top word of the stack.
func ReadProcessID() (asm.Instructions, error) { return readProcessID(self) }

// readProcessID returns instructions that leave in R0 the current process's id in the pid
// namespace of the one with this folder in /proc, or 0 if it is in another.
func readProcessID(folder string) (asm.Instructions, error) {
	namespace, err := pidNamespace(folder)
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
