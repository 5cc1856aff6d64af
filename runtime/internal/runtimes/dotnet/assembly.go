package dotnet

import (
	"bytes"
	"encoding/binary"
	"io"
	"sort"
	"strings"
	"unicode/utf16"

	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// The columns that are read.
const (
	typeName, typeNamespace, typeFirstMethod = 1, 2, 5
	methodName                               = 3
	nestedType, enclosingType                = 0, 1
)

// An assembly has what names its methods, so that it needs its file and its process no longer.
type assembly struct {
	types, methods, nesting table
	texts                   []byte
	// lines is nil without a PDB. soughtLines says whether one has been looked for.
	lines       *pdb
	soughtLines bool
}

func readAssembly(m *metadata) *assembly {
	a := &assembly{types: m.table(typeDefTable), methods: m.table(methodTable), nesting: m.table(nestedClassTable), texts: m.stream("#Strings")}
	if a.types.rows == 0 || a.methods.rows == 0 || a.nesting.rows != m.rows[nestedClassTable] || a.texts == nil {
		return nil
	}
	return a
}

// size returns how many bytes an assembly holds, which may be nil.
func (a *assembly) size() (bytes int) {
	if a == nil {
		return 0
	}
	if a.lines != nil {
		bytes = len(a.lines.documents.data) + len(a.lines.methods.data) + len(a.lines.blobs)
	}
	return bytes + len(a.types.data) + len(a.methods.data) + len(a.nesting.data) + len(a.texts)
}

// name returns that of the method in a row as .NET's own traces have it, without type arguments, or "".
func (a *assembly) name(method uint64) string {
	const longest = 4096
	if method == 0 || method > a.methods.rows {
		return ""
	}
	name := textAt(a.texts, a.methods.cell(method, methodName))
	row := uint64(sort.Search(int(a.types.rows), func(i int) bool { return a.types.cell(uint64(i)+1, typeFirstMethod) > method }))
	for ; row != 0; row = a.enclosing(row) {
		if len(name) > longest { // Types may enclose each other.
			return ""
		}
		name = textAt(a.texts, a.types.cell(row, typeName)) + "." + name
		if namespace := textAt(a.texts, a.types.cell(row, typeNamespace)); namespace != "" {
			name = namespace + "." + name
		}
	}
	return name
}

func (a *assembly) enclosing(row uint64) uint64 {
	found := uint64(sort.Search(int(a.nesting.rows), func(i int) bool { return a.nesting.cell(uint64(i)+1, nestedType) >= row })) + 1
	if a.nesting.cell(found, nestedType) != row {
		return 0
	}
	return a.nesting.cell(found, enclosingType)
}

// A module is an assembly as a process has loaded it. methods.h describes what the step sends.
type module struct {
	stepImage
	path   string
	header []byte

	*assembly
	// triedPid is the last process through which the assembly could not be had.
	triedPid int
}

func decodeModule(parts *[8][]byte) *module {
	m := &module{header: parts[stepCodePartPART_HEADER], triedPid: -1}
	_, _ = binary.Decode(parts[stepCodePartPART_IMAGE], binary.NativeEndian, &m.stepImage) // Without it, only the file can be read.
	units := make([]uint16, len(parts[stepCodePartPART_PATH])/2)
	_, _ = binary.Decode(parts[stepCodePartPART_PATH], binary.NativeEndian, units) // There are enough bytes.
	m.path, _, _ = strings.Cut(string(utf16.Decode(units)), "\x00")
	return m
}

func (m *module) needsLoading(pid int, withLines bool) bool {
	return (m.assembly == nil || withLines && !m.soughtLines) && m.triedPid != pid
}

// load reads the assembly's file. One that has none, or whose file has been replaced, is read from the process's memory.
func (m *module) load(pid int, view *elffile.View, withLines bool) {
	use := func(s source, isMapped bool) bool {
		if !bytes.Equal(s.read(0, uint64(len(m.header))), m.header) {
			return false
		}
		image := openImage(s, isMapped)
		if m.assembly == nil {
			m.assembly = readAssembly(image.metadata())
		}
		if m.assembly != nil && withLines {
			m.lines, m.soughtLines = findPDB(image, view, m.path), true
		}
		return m.assembly != nil
	}
	if len(m.header) > 0 && useFile(view, m.path, func(s source) bool { return use(s, false) }) {
		return
	}
	if !use(source{memory{procfs.OpenMemory(pid), m.Base}}, m.IsMapped != 0) {
		m.triedPid = pid
	}
}

func useFile(view *elffile.View, path string, use func(source) bool) bool {
	if !strings.HasPrefix(path, "/") {
		return false
	}
	file, err := view.OpenRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return use(source{file})
}

// A memory is that of a process, from an address on.
type memory struct {
	*procfs.Memory
	base uint64
}

func (m memory) ReadAt(buffer []byte, offset int64) (int, error) {
	if !m.Read(m.base+uint64(offset), buffer) {
		return 0, io.ErrUnexpectedEOF
	}
	return len(buffer), nil
}
