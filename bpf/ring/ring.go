// Package ring reads a BPF ring buffer in place.
//
// It stands in for cilium's reader, for two measured costs. That one locks, copies and
// moves the shared read position for each record, a quarter of the user time of a printed line.
// It also maps the data twice, which doubles the buffer's share of resident memory.
//
// The kernel's Documentation/bpf/ringbuf.rst has the layout: a page with the read position, a
// page with the write position, and the data. Each record has a header, and is padded to 8 bytes.
package ring

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const (
	headerBytes = unix.BPF_RINGBUF_HDR_SZ
	// releaseBytes is how much is read before programs get its room back.
	releaseBytes = 16 << 10
)

// A Reader is for one goroutine at a time.
type Reader struct {
	ours, kernels []byte
	read, written *atomic.Uint64
	data          []byte
	// wrapped holds a record that runs past the end of the data.
	wrapped []byte
}

// Open maps a ring buffer.
func Open(buffer *ebpf.Map) (*Reader, error) {
	page := os.Getpagesize()
	ours, err := unix.Mmap(buffer.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map a ring buffer: %w", err)
	}
	kernels, err := unix.Mmap(buffer.FD(), int64(page), page+int(buffer.MaxEntries()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map a ring buffer: %w", err), unix.Munmap(ours))
	}
	return &Reader{
		ours: ours, kernels: kernels, data: kernels[page:],
		read: (*atomic.Uint64)(unsafe.Pointer(&ours[0])), written: (*atomic.Uint64)(unsafe.Pointer(&kernels[0])),
	}, nil
}

// Size returns the bytes that the buffer holds.
func (r *Reader) Size() int { return len(r.data) }

// Pending returns the bytes that are waiting.
func (r *Reader) Pending() int { return int(r.written.Load() - r.read.Load()) }

// Drain hands over each record that was begun before the call, and so returns however fast
// they come. A record is valid until handle returns, and must not be changed.
func (r *Reader) Drain(handle func(record []byte)) {
	r.DrainTo(r.End(), func(record []byte) bool {
		handle(record)
		return true
	})
}

// End returns the position after the last record that has been begun.
func (r *Reader) End() uint64 { return r.written.Load() }

// DrainTo is Drain up to a position. It stops, and returns false, after a record for which handle does.
func (r *Reader) DrainTo(end uint64, handle func(record []byte) (more bool)) (more bool) {
	at, more := r.read.Load(), true
	for released := at; at < end && more; {
		offset := int(at) & (len(r.data) - 1)
		header := (*atomic.Uint32)(unsafe.Pointer(&r.data[offset])).Load()
		if header&unix.BPF_RINGBUF_BUSY_BIT != 0 {
			time.Sleep(time.Microsecond) // Its program may have been preempted by this thread.
			continue
		}
		size := int(header &^ unix.BPF_RINGBUF_DISCARD_BIT)
		if header&unix.BPF_RINGBUF_DISCARD_BIT == 0 {
			more = handle(r.record(offset+headerBytes, size))
		}
		if at += uint64(headerBytes + (size+7)&^7); at == end || !more || at-released >= releaseBytes {
			r.read.Store(at)
			released = at
		}
	}
	return more
}

func (r *Reader) record(offset, size int) []byte {
	end := offset + size
	if end <= len(r.data) {
		return r.data[offset:end:end]
	}
	r.wrapped = append(append(r.wrapped[:0], r.data[offset:]...), r.data[:end-len(r.data)]...)
	return r.wrapped
}

// Close unmaps the buffer.
func (r *Reader) Close() error { return errors.Join(unix.Munmap(r.ours), unix.Munmap(r.kernels)) }
