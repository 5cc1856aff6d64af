package v8

import (
	"encoding/binary"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"

	"sonde/runtime/internal/runtimes"
)

const maxFileBytes = 64 << 20

// A script is a source text, whose positions count UTF-16 units.
type script struct {
	name        string
	linesBefore int
	length      int
	// sent is the start of the source, until that has been studied. One of Node's own is embedded in its file instead.
	sent     []uint16
	embedded embeddedText
	// lineStarts has those of all lines but the first, among the known positions.
	lineStarts []int32
	known      int
	members    map[int32]string
	studied    bool
}

// units decodes a string of V8's, which is Latin-1 or UTF-16.
func units(data []byte, width int) []uint16 {
	if width != 1 && width != 2 {
		return nil
	}
	text := make([]uint16, len(data)/width)
	for i := range text {
		if text[i] = uint16(data[i]); width == 2 {
			text[i] = binary.LittleEndian.Uint16(data[2*i:])
		}
	}
	return text
}

// line returns 0 if it is not known.
func (s *script) line(offset int) int {
	if offset < 0 || offset > s.known || s.known == 0 {
		return 0
	}
	before, _ := slices.BinarySearch(s.lineStarts, int32(offset+1))
	return s.linesBefore + before + 1
}

func endsLine(unit uint16) bool {
	return unit == '\n' || unit == '\r' || unit == '\u2028' || unit == '\u2029'
}

// study finds the lines and classes. It takes a long source from its file, if that has the same length and start.
func (s *script) study(pid int, files *nodeFiles) {
	source := s.sent
	if s.embedded.file != 0 {
		source = files.read(s.embedded, s.length)
	} else if len(source) < s.length {
		if whole := readSource(pid, s.name); len(whole) == s.length && slices.Equal(whole[:len(source)], source) {
			source = whole
		}
	}
	for i, unit := range source {
		if endsLine(unit) && (unit != '\r' || i+1 == len(source) || source[i+1] != '\n') {
			s.lineStarts = append(s.lineStarts, int32(i+1))
		}
	}
	s.sent, s.known, s.members, s.studied = nil, len(source), findMembers(source), true
}

// pathOf returns the file of a module, which is named by a URL, and any other name as it is.
func pathOf(name string) string {
	if address, err := url.Parse(name); err == nil && strings.HasPrefix(name, "file:///") {
		return address.Path
	}
	return name
}

// readSource returns a file in the units that V8 counts.
func readSource(pid int, path string) []uint16 {
	data := runtimes.ReadSource(pid, path, maxFileBytes)
	source := make([]uint16, 0, len(data))
	for _, character := range data {
		source = utf16.AppendRune(source, character)
	}
	return source
}
