package sideband

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/perfevent"
	"sonde/usym/procfs"
	"sonde/usym/space"
)

const (
	headerSize = perfevent.HeaderSize
	// maxRecord is more than a mapping's record with the longest path.
	maxRecord = unix.PathMax + 256
)

var native = binary.NativeEndian

// ring is one CPU's buffer of records.
type ring struct {
	fd     int
	buffer *perfevent.Buffer
	// last is the time of the latest record that was read.
	last uint64
}

func openRing(cpu, size, wakeBytes int) (*ring, error) {
	// Build ids are not asked for: they take the place of the inode, which is what tells copies apart.
	attr := unix.PerfEventAttr{
		Type:        unix.PERF_TYPE_SOFTWARE,
		Config:      unix.PERF_COUNT_SW_DUMMY,
		Sample_type: unix.PERF_SAMPLE_TIME,
		Bits: unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask |
			unix.PerfBitSampleIDAll | unix.PerfBitUseClockID | unix.PerfBitWatermark,
		Clockid: unix.CLOCK_MONOTONIC,
		Wakeup:  uint32(wakeBytes),
	}
	fd, err := perfevent.Open(attr, -1, cpu)
	if err != nil {
		return nil, fmt.Errorf("perf_event_open: %w", err)
	}
	buffer, err := perfevent.Map(fd, size)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &ring{fd: fd, buffer: buffer, last: procfs.Now()}, nil
}

func (r *ring) close() {
	r.buffer.Close()
	unix.Close(r.fd)
}

// read appends the ring's records.
func (r *ring) read(records []space.Record) []space.Record {
	var lostFrom uint64
	before := r.last
	room := r.buffer.Read(func(raw []byte) {
		// Short records may still fit after a loss. One that comes first was noted by the previous read.
		if native.Uint32(raw) == unix.PERF_RECORD_LOST && r.last != before {
			lostFrom = cmp.Or(lostFrom, r.last)
		}
		r.last = native.Uint64(raw[len(raw)-8:])
		if record, ok := decode(raw, r.last); ok {
			records = append(records, record)
		}
	})
	// The kernel reports a loss only along with the CPU's next record, which may
	// be too late. A ring that was nearly full tells as much now.
	if room < maxRecord {
		records = append(records, space.Record{Kind: space.Lost, Time: cmp.Or(lostFrom, r.last)})
	}
	return records
}

// decode reads the layouts of perf_event_open(2). It leaves out what changes no
// address space, and processes outside sonde's pid namespace, whose pid is zero.
func decode(raw []byte, time uint64) (space.Record, bool) {
	kind, misc, body := native.Uint32(raw), native.Uint16(raw[4:]), raw[headerSize:len(raw)-8]
	id := func(offset int) int { return int(int32(native.Uint32(body[offset:]))) }
	record := space.Record{Time: time}
	switch kind {
	case unix.PERF_RECORD_MMAP2:
		record.Kind, record.Pid, record.Thread = space.Mapped, id(0), id(4)
		record.Start, record.Offset = native.Uint64(body[8:]), native.Uint64(body[24:])
		record.End = record.Start + native.Uint64(body[16:])
		record.Device = unix.Mkdev(native.Uint32(body[32:]), native.Uint32(body[36:]))
		record.Inode, record.Generation = native.Uint64(body[40:]), native.Uint64(body[48:])
		record.Shared = native.Uint32(body[60:])&unix.MAP_SHARED != 0
		record.Path = unix.ByteSliceToString(body[64:])
	case unix.PERF_RECORD_COMM:
		if misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0 {
			record.Kind, record.Pid = space.Executed, id(0)
		}
	case unix.PERF_RECORD_FORK:
		if id(0) == id(8) {
			record.Kind, record.Pid, record.Parent = space.Forked, id(0), id(4)
		}
	case unix.PERF_RECORD_EXIT:
		if id(0) == id(8) {
			record.Kind, record.Pid = space.Exited, id(0)
		}
	}
	return record, record.Pid > 0
}
