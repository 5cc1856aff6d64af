// Package perfevent opens perf events, and reads the records in their buffers.
package perfevent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
)

// Open is perf_event_open.
func Open(attr unix.PerfEventAttr, pid, cpu int) (fd int, err error) {
	attr.Size = uint32(unsafe.Sizeof(attr))
	fd, err = unix.PerfEventOpen(&attr, pid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, unix.EACCES) && !features.Capable(unix.CAP_SYS_ADMIN) {
		// Debian and Ubuntu add levels above the kernel's own, at which CAP_PERFMON may not be enough.
		text, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
		if level, _ := strconv.Atoi(strings.TrimSpace(string(text))); level > 2 {
			err = fmt.Errorf("sysctl kernel.perf_event_paranoid is %d, which allows perf events only with CAP_SYS_ADMIN: run sonde as root, or set it to 2", level)
		}
	}
	return fd, err
}

// HeaderSize is that of a record's header: its type in 4 bytes, flags in 2 and its size in 2.
const HeaderSize = 8

// A Buffer is the ring of an event.
type Buffer struct {
	memory  []byte
	control *unix.PerfEventMmapPage
	data    []byte
	wrapped []byte
}

// Map gives an event a buffer, whose size is a power of two and at least a page.
func Map(fd, size int) (*Buffer, error) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(fd, 0, page+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping the buffer: %w", err)
	}
	return &Buffer{memory: memory, control: (*unix.PerfEventMmapPage)(unsafe.Pointer(&memory[0])), data: memory[page:]}, nil
}

// Read passes on the records that are there, each valid during the call. It returns the least room that the kernel has had meanwhile.
func (b *Buffer) Read(take func(record []byte)) (room int) {
	start, head := b.control.Data_tail, atomic.LoadUint64(&b.control.Data_head)
	for tail := start; tail < head; {
		record := b.recordAt(tail)
		tail += uint64(len(record))
		take(record)
	}
	atomic.StoreUint64(&b.control.Data_tail, head)
	return len(b.data) - int(atomic.LoadUint64(&b.control.Data_head)-start)
}

func (b *Buffer) recordAt(position uint64) []byte {
	// Records are 8-byte aligned, so a header never wraps.
	from := b.data[position%uint64(len(b.data)):]
	size := int(binary.NativeEndian.Uint16(from[6:]))
	if size <= len(from) {
		return from[:size]
	}
	b.wrapped = append(append(b.wrapped[:0], from...), b.data[:size-len(from)]...)
	return b.wrapped
}

// Close unmaps the buffer.
func (b *Buffer) Close() error { return unix.Munmap(b.memory) }
