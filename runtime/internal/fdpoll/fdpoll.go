// Package fdpoll turns the readiness of a descriptor into a channel.
package fdpoll

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Ready returns a channel that is closed once a descriptor has the event, an error or a hang-up.
func Ready(fd int, event int16) <-chan struct{} {
	ready := make(chan struct{})
	go func() {
		defer close(ready)
		for {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	return ready
}
