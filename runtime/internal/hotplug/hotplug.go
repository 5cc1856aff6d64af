// Package hotplug tells of each CPU that is online, and of each that comes online later.
//
// A perf event can be opened only on a CPU that is online, and is dead for good once that CPU has
// been offline, as all but one are during a suspend. The kernel makes a CPU's topology folder anew
// whenever it comes online, so the folder's inode shows a return however short the absence was.
// The folders are looked at after each of the kernel's messages about a CPU. A suspend sends none,
// and a container may get none, so they are also looked at once a second.
package hotplug

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/iovisor/gobpf/pkg/cpuonline"
	"golang.org/x/sys/unix"

	"sonde/runtime/internal/beat"
)

// MaxDelay is how often the CPUs are looked at, and so about the longest that a new one goes unnoticed.
const MaxDelay = time.Second

// A Watcher follows the CPUs until it is closed.
type Watcher struct {
	open func(cpu int) error
	// opened has the inode of each CPU's folder from when it was last opened.
	opened   map[int]uint64
	messages *os.File
	closing  chan struct{}
	running  sync.WaitGroup
}

// Watch calls open for each CPU that is online, and returns its first error. From then on another
// goroutine calls open for each CPU that has come online, and gives the outcome to report.
func Watch(open func(cpu int) error, report func(cpu int, err error)) (*Watcher, error) {
	w := &Watcher{open: open, opened: map[int]uint64{}, closing: make(chan struct{})}
	news := w.listen()
	cpus, err := cpuonline.Get()
	for _, cpu := range cpus {
		if err == nil {
			_, err = w.openIfNew(int(cpu))
		}
	}
	if err == nil && len(w.opened) == 0 {
		err = unix.ENODEV
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	w.running.Go(func() {
		tick := time.NewTimer(beat.Next(MaxDelay))
		defer tick.Stop()
		for {
			select {
			case <-w.closing:
				return
			case <-news:
			case <-tick.C:
				tick.Reset(beat.Next(MaxDelay))
			}
			cpus, _ := cpuonline.Get() // It has worked before, and is tried again soon.
			for _, cpu := range cpus {
				if isNew, err := w.openIfNew(int(cpu)); isNew {
					report(int(cpu), err)
				}
			}
		}
	})
	return w, nil
}

func (w *Watcher) openIfNew(cpu int) (isNew bool, err error) {
	var folder unix.Stat_t
	_ = unix.Stat(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology", cpu), &folder) // A container may hide it.
	if inode, known := w.opened[cpu]; known && inode == folder.Ino {
		return false, nil
	}
	if err = w.open(cpu); errors.Is(err, unix.ENODEV) { // It is on its way up or down.
		return false, nil
	}
	w.opened[cpu] = folder.Ino
	return true, err
}

// listen returns a channel that gets a value after a message that may be about a CPU.
func (w *Watcher) listen() <-chan struct{} {
	const fromKernel = 1
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return nil
	}
	w.messages = os.NewFile(uintptr(fd), "uevents")
	if unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: fromKernel}) != nil {
		return nil
	}
	news := make(chan struct{}, 1)
	w.running.Go(func() {
		start := make([]byte, 64)
		for {
			n, err := w.messages.Read(start)
			if err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
			if len(news) == 0 && (err != nil || bytes.HasPrefix(start[:n], []byte("online@/devices/system/cpu/"))) {
				news <- struct{}{}
			}
		}
	})
	return news
}

// Close returns once open will not be called again.
func (w *Watcher) Close() {
	close(w.closing)
	w.messages.Close()
	w.running.Wait()
}
