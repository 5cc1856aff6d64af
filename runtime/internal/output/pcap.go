package output

import (
	"bufio"
	"encoding/binary"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/safefile"
)

// A capture is a file of packets for skboutput, in the format of pcap-savefile(5).
type capture struct {
	*bufio.Writer
	file *safefile.File
}

// Flush also lets the packets take the place of an earlier capture.
func (c *capture) Flush() error {
	if err := c.Writer.Flush(); err != nil {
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

func (p *Printer) compilePacket(event *plan.Event) (func(record []byte), error) {
	c := p.captures[event.Format]
	if c == nil {
		file, err := safefile.Create(event.Format)
		if err != nil {
			return nil, err
		}
		c = &capture{bufio.NewWriter(file), file}
		p.captures[event.Format] = c
		p.fail(binary.Write(c, binary.NativeEndian, pcapHeader{
			Magic: nanosecondMagic, Major: 2, Minor: 4, SnapshotLength: largestSnapshot, Linking: rawIP,
		}))
	}
	return func(record []byte) {
		when := p.renderer.Time(types.BootClock, argument(event, 0, record).Word())
		length, data := argument(event, 1, record).Word(), argument(event, 2, record).Contents()
		p.text = p.text[:0]
		for _, field := range [...]int{int(when.Unix()), when.Nanosecond(), len(data), max(int(length), len(data))} {
			p.text = binary.NativeEndian.AppendUint32(p.text, uint32(field))
		}
		p.text = append(p.text, data...)
		p.writer.note(false)
		_, err := c.Write(p.text)
		if p.fail(err); c.file.Stale() {
			p.fail(c.Flush())
		}
	}, nil
}
