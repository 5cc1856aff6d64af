package output

import (
	"bufio"
	"encoding/binary"
	"time"

	"sonde/runtime/safefile"
)

// A Capture is a file of packets for skboutput, in the format of pcap-savefile(5).
type Capture struct {
	buffer *bufio.Writer
	file   *safefile.File
}

// flush also lets the packets take the place of an earlier capture.
func (c *Capture) flush() error {
	if err := c.buffer.Flush(); err != nil {
		return err
	}
	return c.file.Commit()
}

type pcapHeader struct {
	Magic                   uint32
	Major, Minor            uint16
	_                       [2]uint32
	SnapshotLength, Linking uint32
}

const (
	nanosecondMagic = 0xa1b23c4d
	// largestSnapshot is the most that readers accept.
	largestSnapshot = 262144
	rawIP           = 101
)

// OpenCapture returns the one capture that a path has.
func (q *Queue) OpenCapture(path string) (*Capture, error) {
	if known := q.captures[path]; known != nil {
		return known, nil
	}
	file, err := safefile.Create(path)
	if err != nil {
		return nil, err
	}
	c := &Capture{bufio.NewWriter(file), file}
	q.captures[path] = c
	return c, binary.Write(c.buffer, binary.NativeEndian, pcapHeader{
		Magic: nanosecondMagic, Major: 2, Minor: 4, SnapshotLength: largestSnapshot, Linking: rawIP,
	})
}

// Packet queues a copy of data, which is the start of a packet of the given length.
func (q *Queue) Packet(c *Capture, when time.Time, length int, data []byte) {
	fields := [...]int{int(when.Unix()), when.Nanosecond(), len(data), max(length, len(data))}
	record := make([]byte, 0, 4*len(fields)+len(data))
	for _, field := range fields {
		record = binary.NativeEndian.AppendUint32(record, uint32(field))
	}
	record = append(record, data...)
	q.do(len(record), func(w *writer) error {
		w.hasOtherOutput = true
		if _, err := c.buffer.Write(record); err != nil || !c.file.Stale() {
			return err
		}
		return c.flush()
	})
}
