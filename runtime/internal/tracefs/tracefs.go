// Package tracefs reads the kernel's list of tracepoints and their formats.
//
// Where the machine has not mounted tracefs, the package makes a mount that is attached to
// no folder. Only this process can reach it, and it goes with the descriptor.
package tracefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// root is opened on first use, and kept for the life of the process.
var root = sync.OnceValues(func() (fs.FS, error) {
	for _, folder := range []string{"/sys/kernel/tracing", "/sys/kernel/debug/tracing"} {
		var stat unix.Statfs_t
		if unix.Statfs(folder, &stat) == nil && stat.Type == unix.TRACEFS_MAGIC {
			return os.DirFS(folder), nil
		}
	}
	mount, err := mountDetached()
	switch {
	case errors.Is(err, unix.ENODEV):
		return nil, errors.New("this kernel has no tracefs (CONFIG_FTRACE); use rawtracepoint instead")
	case errors.Is(err, unix.EPERM):
		return nil, errors.New("tracefs is not mounted, and mounting it needs CAP_SYS_ADMIN")
	case err != nil:
		return nil, fmt.Errorf("mount tracefs: %w", err)
	}
	return os.DirFS(fmt.Sprintf("/proc/self/fd/%d", mount)), nil
})

func mountDetached() (int, error) {
	config, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return 0, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
}

// ReadFile returns a file of tracefs.
func ReadFile(name string) (string, error) {
	folder, err := root()
	if err != nil {
		return "", err
	}
	text, err := fs.ReadFile(folder, name)
	if errors.Is(err, fs.ErrPermission) {
		return "", errors.New("reading tracefs needs root or CAP_DAC_READ_SEARCH")
	}
	if err != nil {
		return "", fmt.Errorf("tracefs: %w", err)
	}
	return string(text), nil
}

// Events lists the tracepoints, each as "category:name".
func Events() ([]string, error) {
	text, err := ReadFile("available_events")
	return strings.Fields(text), err
}
