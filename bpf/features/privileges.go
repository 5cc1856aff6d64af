package features

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Capable reports whether the process has a capability, such as unix.CAP_BPF.
func Capable(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// CheckPrivileges says why this process cannot trace, if it cannot.
func CheckPrivileges() error {
	var missing []string
	if !Capable(unix.CAP_BPF) {
		missing = append(missing, "CAP_BPF")
	}
	if !Capable(unix.CAP_PERFMON) {
		missing = append(missing, "CAP_PERFMON")
	}
	if missing != nil && !Capable(unix.CAP_SYS_ADMIN) {
		return fmt.Errorf("tracing needs root, or the capability %s", strings.Join(missing, " and "))
	}
	if mode, _ := os.ReadFile("/sys/kernel/security/lockdown"); strings.Contains(string(mode), "[confidentiality]") {
		return errors.New("the kernel is locked down for confidentiality, which forbids tracing; " +
			"boot with lockdown=integrity, or turn Secure Boot off")
	}
	return nil
}

// RaiseMemlock raises the limit on locked memory as far as it is allowed to. Only kernels
// before 5.11 charge BPF to it, so a limit that stays low is no error until it bites.
func RaiseMemlock() {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil && unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	}
}
