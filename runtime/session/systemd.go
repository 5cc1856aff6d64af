package session

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/diagnostics"
)

// notifySystemd tells the service manager of a change of state, if sonde runs as a Type=notify service.
func notifySystemd(log *diagnostics.Log, state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Sendto(fd, []byte(state), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: socket}), unix.Close(fd))
	}
	if err != nil {
		log.Warnf("cannot notify systemd: %v", err)
	}
}
