package procfs

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"sonde/usym/guarded"
)

var pageSize = uint64(os.Getpagesize())

// Memory reads a live thread's address space without stopping it. It reads each page once.
type Memory struct {
	tid   int
	pages map[uint64][]byte
	// Err is set once no more can be read: to os.ErrDeadlineExceeded, or to what matches os.ErrPermission.
	Err error
}

// OpenMemory reads nothing yet.
func OpenMemory(tid int) *Memory { return &Memory{tid: tid, pages: map[uint64][]byte{}} }

// Read reports whether it could fill the buffer.
func (m *Memory) Read(address uint64, buffer []byte) bool {
	for len(buffer) > 0 {
		start := address &^ (pageSize - 1)
		page, tried := m.pages[start]
		if !tried {
			page = m.Copy(Extent{start, pageSize})
			m.pages[start] = page
		}
		if page == nil {
			return false
		}
		n := copy(buffer, page[address-start:])
		address, buffer = address+uint64(n), buffer[n:]
	}
	return true
}

// Word reads 8 bytes.
func (m *Memory) Word(address uint64) (value uint64, ok bool) {
	var word [8]byte
	if !m.Read(address, word[:]) {
		return 0, false
	}
	return binary.NativeEndian.Uint64(word[:]), true
}

// An Extent is a run of bytes in a process.
type Extent struct{ Address, Size uint64 }

// Copy reads extents anew, one right after the other, and returns their bytes joined. It returns nil unless it got all.
// It does not use /proc/PID/mem, which would also read a device's memory.
func (m *Memory) Copy(extents ...Extent) []byte {
	remote, size := make([]unix.RemoteIovec, len(extents)), uint64(0)
	for i, extent := range extents {
		remote[i], size = unix.RemoteIovec{Base: uintptr(extent.Address), Len: int(extent.Size)}, size+extent.Size
	}
	if m.Err != nil || size == 0 {
		return nil
	}
	// A read takes the process's lock on its mappings, and may need a page from swap, from a file
	// system, or from the process's own handler of faults.
	bytes, err := guarded.Call(func() ([]byte, error) {
		bytes := make([]byte, size)
		n, err := unix.ProcessVMReadv(m.tid, []unix.Iovec{{Base: &bytes[0], Len: size}}, remote, 0)
		if n < len(bytes) {
			return nil, err
		}
		return bytes, err
	})
	switch {
	case errors.Is(err, guarded.ErrStalled):
		m.Err = os.ErrDeadlineExceeded
	case errors.Is(err, os.ErrPermission):
		m.Err = err
	}
	return bytes
}

// Forget has Read get each page again.
func (m *Memory) Forget() { clear(m.pages) }
