package child

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A killSwitch kills a process when sonde's descriptors close, as they do even after SIGKILL.
// The parent-death signal is not enough: the kernel clears it when the child changes its user.
//
// It is a pipe that only sonde holds. When one end closes, the kernel signals the owner of the
// other, so both ends name the process as their owner and SIGKILL as their signal. An owner is
// a reference to the process, which a later one with its pid does not inherit.
type killSwitch [2]int

func newKillSwitch(pid int) (k killSwitch, err error) {
	if err := unix.Pipe2(k[:], unix.O_CLOEXEC); err != nil {
		return k, err
	}
	for _, end := range k {
		for _, setting := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, failure := unix.FcntlInt(uintptr(end), setting[0], setting[1])
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		k.trip()
	}
	return k, err
}

// trip kills the process, if it is still there.
func (k killSwitch) trip() {
	unix.Close(k[0])
	unix.Close(k[1])
}
