package debuginfo

import (
	"fmt"
	"io"

	"sonde/usym/elffile"
	"sonde/usym/internal/wire"
)

// section gives pieces of a section. A compressed one is inflated as far as it is needed.
type section struct {
	data   *Data
	header *elffile.Section
	// onlyTypes marks .debug_types, where DWARF 4 has its type units.
	onlyTypes bool

	stream io.Reader
	// inflated has room for the whole section.
	inflated []byte
}

// read returns up to size bytes: fewer at the section's end.
func (s *section) read(offset, size uint64) []byte {
	if !s.data.ready() || s.header == nil {
		return nil
	}
	if s.header.Compressed() {
		return s.inflate(offset, size)
	}
	if offset >= s.header.Size {
		return nil
	}
	piece, err := s.data.file.Read(s.header.Offset+offset, min(size, s.header.Size-offset))
	if err != nil {
		s.data.fail(err)
	}
	return piece
}

// ready reports whether the file may be read.
func (d *Data) ready() bool { return !d.outOfTime() && (d.split == nil || d.split.reopen()) }

// partShift leaves room for the largest section.
const partShift = 40

// readInfo is read for the sections that hold units.
func (d *Data) readInfo(offset, size uint64) []byte {
	if part := offset >> partShift; d.ready() && part < uint64(len(d.info)) {
		return d.info[part].read(offset&(1<<partShift-1), size)
	}
	return nil
}

func (s *section) inflate(offset, size uint64) []byte {
	if s.stream == nil {
		stream, room, err := s.header.Inflate()
		if s.stream, s.inflated = stream, room[:0]; err != nil {
			s.data.fail(err)
			s.header = nil
		}
	}
	whole := uint64(cap(s.inflated))
	if offset >= whole {
		return nil
	}
	const step = 256 << 10
	end := offset + min(size, whole-offset)
	for have := uint64(len(s.inflated)); have < end; have = uint64(len(s.inflated)) {
		s.inflated = s.inflated[:min(have+step, whole)]
		if _, err := io.ReadFull(s.stream, s.inflated[have:]); err != nil {
			s.data.fail(fmt.Errorf("%s: inflating %s: %w", s.data.file.Path, s.header.Name, err))
			s.header, s.inflated = nil, nil
			return nil
		}
	}
	return s.inflated[offset:end:end]
}

// scan decodes something whose length is not known beforehand, calling decode
// again with more bytes for as long as it runs out of them.
func (s *section) scan(offset uint64, decode func(*wire.Decoder)) {
	const first, most = 256, 16 << 20
	for size := uint64(first); size <= most; size *= 16 {
		d := wire.Decoder{Data: s.read(offset, size)}
		short := uint64(len(d.Data)) < size
		if decode(&d); !d.Failed || short {
			return
		}
	}
}

func (s *section) number(offset, size uint64) uint64 {
	d := wire.Decoder{Data: s.read(offset, size)}
	return d.Unsigned(size)
}

func (s *section) text(offset uint64) (text string) {
	s.scan(offset, func(d *wire.Decoder) { text = string(cString(d)) })
	return text
}

// contribution returns what follows a length field, and the size of offsets within it.
func (s *section) contribution(offset uint64) (body []byte, offsetSize uint64) {
	d := wire.Decoder{Data: s.read(offset, 12)}
	length, offsetSize := initialLength(&d)
	if body = s.read(offset+uint64(d.Pos), length); d.Failed || uint64(len(body)) < length {
		return nil, 4
	}
	return body, offsetSize
}

func initialLength(d *wire.Decoder) (length, offsetSize uint64) {
	if length = d.Unsigned(4); length == 0xffffffff {
		return d.Unsigned(8), 8
	}
	return length, 4
}

func cString(d *wire.Decoder) []byte {
	const maxLength = 1 << 16
	for end := d.Pos; end < len(d.Data); end++ {
		if d.Data[end] == 0 {
			text := d.Data[d.Pos:min(end, d.Pos+maxLength)]
			d.Pos = end + 1
			return text
		}
	}
	d.Fail()
	return nil
}
