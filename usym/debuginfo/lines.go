package debuginfo

import (
	"debug/dwarf"
	"path"
	"sort"
	"unsafe"

	"sonde/usym/internal/wire"
)

// The opcodes of a line program: DWARF 5, section 6.2.5.
const (
	lineExtended = iota
	lineCopy
	lineAdvanceAddress
	lineAdvanceLine
	lineSetFile
	lineSetColumn
	lineNegateStatement
	_
	lineConstantAdvance
	lineFixedAdvance
	linePrologueEnd

	lineEndSequence = 1
	lineSetAddress  = 2

	contentPath      = 1
	contentDirectory = 2
)

// The bounds of a unit's table, where one byte can make a row, and two a file.
const maxRows, maxFiles = 1 << 23, 1 << 18

type row struct {
	address    uint64
	file, line uint32
	column     uint32
	// view counts the rows before it at its address.
	view                    uint16
	statement, endsPrologue bool
}

// advance moves on to another address, unless the distance is zero.
func (r *row) advance(distance uint64) {
	if distance != 0 {
		r.address, r.view = r.address+distance, 0
	}
}

// take returns the row, and starts the next.
func (r *row) take() row {
	taken := *r
	r.view, r.endsPrologue = r.view+1, false
	return taken
}

// lineTable is a unit's line program. The header is decoded at once, and the rows when they are needed.
type lineTable struct {
	unit    *unit
	folders []field
	files   []sourceFile
	// paths holds the files' paths as they are asked for.
	paths map[uint64]string

	program                      []byte
	instructionSize              uint64
	statement                    bool
	lineBase, lineRange, special int
	operands                     []byte

	// sequences are runs of rows for consecutive addresses, and index says where each lies.
	sequences [][]row
	index     spans
}

type sourceFile struct {
	name   field
	folder uint64
}

func (u *unit) lineTable() *lineTable {
	if skeleton := u.skeleton(); skeleton != nil {
		u = skeleton
	}
	if u.lines == nil {
		u.lines = &lineTable{unit: u, paths: map[uint64]string{}}
		if offset, ok := u.root.Number(dwarf.AttrStmtList); ok && !u.lines.readHeader(offset) {
			u.data.corrupt("a line table", offset)
		}
	}
	return u.lines
}

func (t *lineTable) readHeader(offset uint64) bool {
	body, offsetSize := t.unit.data.line.contribution(offset)
	d := wire.Decoder{Data: body}
	enc := encoding{version: d.Unsigned(2), offsetSize: offsetSize, addressSize: t.unit.addressSize}
	if enc.version >= 5 {
		d.Bytes(2) // the sizes of an address and a segment
	}
	h := wire.Decoder{Data: d.Bytes(d.Unsigned(offsetSize))}
	t.instructionSize = uint64(h.Byte())
	if enc.version >= 4 {
		h.Byte() // operations in an instruction, for VLIW machines
	}
	t.statement, t.lineBase, t.lineRange, t.special = h.Byte() != 0, int(int8(h.Byte())), int(h.Byte()), int(h.Byte())
	t.operands = h.Bytes(uint64(t.special - 1))
	if enc.version >= 5 {
		for _, folder := range readFileList(&h, enc) {
			t.folders = append(t.folders, folder.name)
		}
		t.files = readFileList(&h, enc)
	} else {
		t.readOldFileLists(&h)
	}
	t.unit.data.unitBytes += len(body) + (len(t.folders)+len(t.files))*int(unsafe.Sizeof(sourceFile{}))
	if d.Failed || h.Failed || t.lineRange == 0 {
		return false
	}
	t.program = body[d.Pos:]
	return true
}

func readFileList(d *wire.Decoder, enc encoding) (files []sourceFile) {
	format := make([]field, d.Byte())
	for i := range format {
		format[i] = field{attr: dwarf.Attr(d.ULEB()), form: form(d.ULEB())}
	}
	for count := min(d.ULEB(), uint64(len(d.Data)), maxFiles); count > 0 && !d.Failed; count-- {
		var file sourceFile
		for _, f := range format {
			f.decode(d, enc)
			switch f.attr {
			case contentPath:
				file.name = f
			case contentDirectory:
				file.folder = f.number
			}
		}
		files = append(files, file)
	}
	return files
}

// readOldFileLists serves DWARF 4, which counts folders and files from one.
func (t *lineTable) readOldFileLists(d *wire.Decoder) {
	t.folders, t.files = []field{{}}, []sourceFile{{}}
	for name := cString(d); len(name) > 0 && len(t.folders) < maxFiles; name = cString(d) {
		t.folders = append(t.folders, field{form: formString, bytes: name})
	}
	for name := cString(d); len(name) > 0 && len(t.files) < maxFiles; name = cString(d) {
		t.files = append(t.files, sourceFile{field{form: formString, bytes: name}, d.ULEB()})
		d.ULEB() // the file's time
		d.ULEB() // and size
	}
}

// path returns the path of a file by its number, or "".
func (t *lineTable) path(number uint64) string {
	if known, ok := t.paths[number]; ok || number >= uint64(len(t.files)) {
		return known
	}
	file := &t.files[number]
	full := t.unit.text(&file.name)
	if full == "" {
		return ""
	}
	if !path.IsAbs(full) && file.folder < uint64(len(t.folders)) {
		full = path.Join(t.unit.text(&t.folders[file.folder]), full)
	}
	// In DWARF 5, folder zero is the compiler's own, which may be relative too.
	if !path.IsAbs(full) && (file.folder != 0 || t.folders == nil || t.folders[0].form == 0) {
		full = path.Join(t.unit.root.Text(dwarf.AttrCompDir), full)
	}
	t.paths[number] = full
	return full
}

// run executes the program, once.
func (t *lineTable) run() {
	if t.program == nil {
		return
	}
	d := wire.Decoder{Data: t.program}
	t.program = nil
	initial := row{file: 1, line: 1, statement: t.statement}
	state := initial
	var rows []row
	count := 0
	for d.More() && count+len(rows) < maxRows {
		switch opcode := int(d.Byte()); {
		case opcode >= t.special:
			state.advance(uint64((opcode-t.special)/t.lineRange) * t.instructionSize)
			state.line += uint32(t.lineBase + (opcode-t.special)%t.lineRange)
			rows = append(rows, state.take())
		case opcode == lineCopy:
			rows = append(rows, state.take())
		case opcode != lineExtended:
			t.step(opcode, &d, &state)
		default:
			switch body := (wire.Decoder{Data: d.Block()}); body.Byte() {
			case lineSetAddress:
				state.address, state.view = body.Unsigned(t.unit.addressSize), 0
			case lineEndSequence:
				if len(rows) > 0 {
					t.index.add(rows[0].address, state.address, uint64(len(t.sequences)))
					t.sequences, count = append(t.sequences, rows), count+len(rows)
				}
				state, rows = initial, nil
			}
		}
	}
	t.index.sort()
	t.unit.data.unitBytes += count*int(unsafe.Sizeof(row{})) + t.index.bytes()
}

// step executes a standard opcode that adds no row.
func (t *lineTable) step(opcode int, d *wire.Decoder, state *row) {
	switch opcode {
	case lineAdvanceAddress:
		state.advance(d.ULEB() * t.instructionSize)
	case lineAdvanceLine:
		state.line += uint32(d.SLEB())
	case lineSetFile:
		state.file = uint32(d.ULEB())
	case lineSetColumn:
		state.column = uint32(d.ULEB())
	case lineNegateStatement:
		state.statement = !state.statement
	case lineConstantAdvance:
		state.advance(uint64((255-t.special)/t.lineRange) * t.instructionSize)
	case lineFixedAdvance: // It alone starts no new count of views.
		state.address += d.Unsigned(2)
	case linePrologueEnd:
		state.endsPrologue = true
	default:
		for range t.operands[opcode-1] {
			d.ULEB()
		}
	}
}

// find returns the last row at or before an address.
func (t *lineTable) find(address uint64) (row, bool) {
	t.run()
	sequence, ok := t.index.find(address)
	if !ok {
		return row{}, false
	}
	rows := t.sequences[sequence]
	return rows[max(sort.Search(len(rows), func(i int) bool { return rows[i].address > address })-1, 0)], true
}
