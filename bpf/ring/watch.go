package ring

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Watch sends on wake, without blocking, whenever the kernel signals a descriptor as readable.
// It goes on until the file that it returns is closed.
func Watch(fd int, wake chan<- struct{}) (*os.File, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(own, true); err != nil {
		return nil, errors.Join(err, unix.Close(own))
	}
	file := os.NewFile(uintptr(own), "wake-ups")
	connection, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	go connection.Read(func(uintptr) bool { //nolint:errcheck // The error is that the file was closed.
		select {
		case wake <- struct{}{}:
		default:
		}
		return false
	})
	return file, nil
}
