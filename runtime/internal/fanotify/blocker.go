// Package fanotify makes a command and its descendants wait, each time that one is about to run a
// program or load a library, until sonde has prepared for that file.
//
// The wait is the kernel's, for a permission event of fanotify, within open or execve. No
// signal is sent and nothing is traced. So no system call is interrupted, no parent sees a stop,
// and debuggers and set-user-id programs work as ever. When sonde ends, however that happens,
// the kernel lets every waiting call go on and forgets the marks.
//
// fanotify watches mounts, and not processes. So that no other process ever waits, the command
// must have been started in a copy of the mount namespace. These are not seen: a mount that comes
// later or lies in a further namespace, a file system that is not local, and a memfd.
package fanotify

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxIgnored bounds the inodes that marks keep in memory.
const maxIgnored = 4096

// A Blocker is the watch over one command.
type Blocker struct {
	group   *os.File
	mounts  *os.File
	prepare func(thread int, file *os.File)
	running sync.WaitGroup
	// loaded has the inodes that have been mapped before, at whose opening nobody asks why.
	loaded sync.Map
	// These belong to serve.
	ignored int
	failure error
}

// BlockLoads watches the mounts of a process that has its own. prepare is called, from many goroutines
// at once, with each ELF file that is opened to be mapped. The thread waits until it returns,
// and the file is then closed.
func BlockLoads(pid int, prepare func(thread int, file *os.File)) (*Blocker, error) {
	group, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_UNLIMITED_QUEUE|unix.FAN_REPORT_TID,
		unix.O_RDONLY|unix.O_CLOEXEC|unix.O_LARGEFILE)
	if err != nil {
		return nil, fmt.Errorf("fanotify: %w", err)
	}
	b := &Blocker{group: os.NewFile(uintptr(group), "fanotify"), prepare: prepare}
	if b.mounts, err = markMounts(group, pid); err != nil {
		return nil, errors.Join(err, b.group.Close())
	}
	b.running.Go(b.serve)
	return b, nil
}

// serve never waits for prepare, since sonde itself opens files on these mounts.
func (b *Blocker) serve() {
	defer b.group.Close()
	raw, err := b.group.SyscallConn()
	for err == nil && b.failure == nil {
		err = raw.Read(func(group uintptr) bool {
			event, err := nextEvent(int(group))
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case err != nil:
				b.failure = err
			default:
				b.handle(int(group), event)
			}
			return true
		})
	}
}

// nextEvent first makes sure that a descriptor is free, as the kernel would otherwise refuse the process its file.
func nextEvent(group int) (event unix.FanotifyEventMetadata, err error) {
	spare, err := unix.FcntlInt(uintptr(group), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return event, err
	}
	unix.Close(spare)
	var record [unix.FAN_EVENT_METADATA_LEN]byte
	if _, err = unix.Read(group, record[:]); err == nil {
		_, err = binary.Decode(record[:], binary.NativeEndian, &event)
	}
	return event, err
}

func (b *Blocker) handle(group int, event unix.FanotifyEventMetadata) {
	file, thread := os.NewFile(uintptr(event.Fd), "opened file"), int(event.Pid)
	allow := func() {
		file.Close() // First, or the process could not take a lease on the file.
		// It fails only if the thread was killed, or the watch has ended.
		_ = binary.Write(b.group, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW})
	}
	switch {
	case unix.Tgkill(os.Getpid(), thread, 0) == nil:
		allow()
	case !isProgram(file):
		b.ignore(group, int(event.Fd), opens)
		allow()
	default:
		var stat unix.Stat_t
		_ = unix.Fstat(int(event.Fd), &stat) // Files for which it fails count as one.
		inode := [2]uint64{stat.Dev, stat.Ino}
		if event.Mask&unix.FAN_OPEN_EXEC_PERM != 0 { // The plain event for the same file comes next.
			b.ignore(group, int(event.Fd), unix.FAN_OPEN_EXEC_PERM)
			b.loaded.Store(inode, true)
			allow()
			return
		}
		b.running.Go(func() {
			defer allow()
			if _, again := b.loaded.Load(inode); again || isLoading(thread) {
				b.loaded.Store(inode, true)
				b.prepare(thread, file)
			}
		})
	}
}

// isProgram reports whether a file is an ELF program or library.
func isProgram(file *os.File) bool {
	var header [elf.EI_NIDENT + 2]byte
	_, err := file.ReadAt(header[:], 0)
	kind := elf.Type(binary.NativeEndian.Uint16(header[elf.EI_NIDENT:]))
	return err == nil && string(header[:len(elf.ELFMAG)]) == elf.ELFMAG && (kind == elf.ET_EXEC || kind == elf.ET_DYN)
}

// ignore spares a file some events until it is written to. After a failure they just go on.
func (b *Blocker) ignore(group, fd int, events uint64) {
	if b.ignored++; b.ignored%maxIgnored == 0 {
		_ = unix.FanotifyMark(group, unix.FAN_MARK_FLUSH, 0, unix.AT_FDCWD, "") // of inodes only
	}
	_ = unix.FanotifyMark(group, unix.FAN_MARK_ADD|unix.FAN_MARK_IGNORED_MASK, events, fd, "")
}

// Close lets every thread go on, and returns when no call of prepare is left. An error says that the
// watch had ended early. unshared has the mount points that only sonde or only the command has.
func (b *Blocker) Close() (unshared []string, err error) {
	b.group.Close()
	b.running.Wait()
	defer b.mounts.Close()
	return differentMounts(b.mounts), b.failure
}
