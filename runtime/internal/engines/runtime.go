package engines

import (
	"path"
	"slices"

	"sonde/usym/procfs"
)

// IsRuntime reports whether a process is the one that sets a container up, and has yet to execute its program.
func IsRuntime(pid int) bool {
	arguments := procfs.Arguments(pid)
	return slices.Contains([]string{"runc", "crun", "youki"}, path.Base(arguments[0])) || slices.Equal(arguments, []string{"/proc/self/exe", "init"})
}
