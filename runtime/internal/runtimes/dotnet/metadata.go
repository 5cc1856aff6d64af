package dotnet

// Metadata is heaps and tables, which ECMA-335 describes in II.22 and II.24. A portable PDB has the same form.
// The tables follow each other, and the width of a column depends on the size of what it refers to.

import (
	"bytes"
	"math/bits"
)

// The tables that are read, or that a column before those refers to.
const (
	moduleTable = iota
	typeRefTable
	typeDefTable
	_
	fieldTable
	_
	methodTable
	_
	paramTable
	interfaceImplTable
	memberRefTable
	_
	_
	_
	securityTable
	_
	_
	signatureTable
	_
	_
	eventTable
	_
	_
	propertyTable
	_
	_
	moduleRefTable
	typeSpecTable
	_
	_
	_
	_
	assemblyTable
	_
	_
	assemblyRefTable
	_
	_
	fileTable
	exportedTypeTable
	resourceTable
	nestedClassTable
	genericParamTable
	methodSpecTable
	constraintTable

	documentTable        = 0x30
	methodDebugInfoTable = 0x31
	tableCount           = 64
)

type extent struct{ offset, size uint64 }

type metadata struct {
	source
	streams map[string]extent
	rows    [tableCount]uint64
	// heapSizes has a bit for each heap whose indexes take four bytes.
	heapSizes uint64
	// tablesOffset is that of the first table.
	tablesOffset uint64
}

// openMetadata returns one with no rows if there is none at the offset.
func openMetadata(s source, root uint64) *metadata {
	const mostStreams, longestName, hasExtraData = 16, 32, 0x40
	m := &metadata{source: s, streams: map[string]extent{}}
	header := s.read(root, 16)
	if !bytes.HasPrefix(header, []byte("BSJB")) {
		return m
	}
	at := root + 16 + number(header, 12, 4) + 4
	for range min(number(s.read(at-2, 2), 0, 2), mostStreams) {
		stream := s.read(at, 8+longestName)
		name := textAt(stream, 8)
		m.streams[name] = extent{root + number(stream, 0, 4), number(stream, 4, 4)}
		at += 8 + uint64(len(name)+4)&^3
	}
	tables, found := m.streams["#~"]
	if !found {
		return m
	}
	header = s.read(tables.offset, 24)
	present := number(header, 8, 8)
	counts := s.read(tables.offset+24, 4*uint64(bits.OnesCount64(present)))
	m.heapSizes, m.tablesOffset = number(header, 6, 1), tables.offset+24+uint64(len(counts))
	if m.heapSizes&hasExtraData != 0 {
		m.tablesOffset += 4
	}
	for ; present != 0; present, counts = present&(present-1), from(counts, 4) {
		m.rows[bits.TrailingZeros64(present)] = number(counts, 0, 4)
	}
	return m
}

func (m *metadata) stream(name string) []byte {
	return m.read(m.streams[name].offset, m.streams[name].size)
}

// index returns the width of one into any of some tables, whose lowest bits say which.
func (m *metadata) index(tagBits int, tables ...int) uint64 {
	for _, table := range tables {
		if m.rows[table] >= 1<<(16-tagBits) {
			return 4
		}
	}
	return 2
}

// columns returns their widths for each table, up to the last that is needed.
func (m *metadata) columns() [tableCount][]uint64 {
	text, guid, blob := 2+2*(m.heapSizes&1), 2+m.heapSizes&2, 2+m.heapSizes&4/2
	row := func(table int) uint64 { return m.index(0, table) }
	anyType, anyMethod := m.index(2, typeDefTable, typeRefTable, typeSpecTable), m.index(1, methodTable, memberRefTable)
	implementation := m.index(2, fileTable, assemblyRefTable, exportedTypeTable)
	attributed := m.index(5, methodTable, fieldTable, typeRefTable, typeDefTable, paramTable, interfaceImplTable, memberRefTable, moduleTable,
		securityTable, propertyTable, eventTable, signatureTable, moduleRefTable, typeSpecTable, assemblyTable, assemblyRefTable, fileTable,
		exportedTypeTable, resourceTable, genericParamTable, constraintTable, methodSpecTable)
	return [tableCount][]uint64{
		moduleTable:        {2, text, guid, guid, guid},
		typeRefTable:       {m.index(2, moduleTable, moduleRefTable, assemblyRefTable, typeRefTable), text, text},
		typeDefTable:       {4, text, text, anyType, row(fieldTable), row(methodTable)},
		fieldTable:         {2, text, blob},
		methodTable:        {4, 2, 2, text, blob, row(paramTable)},
		paramTable:         {2, 2, text},
		interfaceImplTable: {row(typeDefTable), anyType},
		memberRefTable:     {m.index(3, typeDefTable, typeRefTable, moduleRefTable, methodTable, typeSpecTable), text, blob},
		0x0b:               {2, m.index(2, fieldTable, paramTable, propertyTable), blob}, // Constant
		0x0c:               {attributed, m.index(3, methodTable, memberRefTable), blob},  // CustomAttribute
		0x0d:               {m.index(1, fieldTable, paramTable), blob},                   // FieldMarshal
		securityTable:      {2, m.index(2, typeDefTable, methodTable, assemblyTable), blob},
		0x0f:               {2, 4, row(typeDefTable)}, // ClassLayout
		0x10:               {4, row(fieldTable)},      // FieldLayout
		signatureTable:     {blob},
		0x12:               {row(typeDefTable), row(eventTable)}, // EventMap
		eventTable:         {2, text, anyType},
		0x15:               {row(typeDefTable), row(propertyTable)}, // PropertyMap
		propertyTable:      {2, text, blob},
		0x18:               {2, row(methodTable), m.index(1, eventTable, propertyTable)}, // MethodSemantics
		0x19:               {row(typeDefTable), anyMethod, anyMethod},                    // MethodImpl
		moduleRefTable:     {text},
		typeSpecTable:      {blob},
		0x1c:               {2, m.index(1, fieldTable, methodTable), text, row(moduleRefTable)}, // ImplMap
		0x1d:               {4, row(fieldTable)},                                                // FieldRVA
		assemblyTable:      {4, 8, 4, blob, text, text},
		assemblyRefTable:   {8, 4, blob, text, text, blob},
		fileTable:          {4, text, blob},
		exportedTypeTable:  {4, 4, text, text, implementation},
		resourceTable:      {4, 4, text, implementation},
		nestedClassTable:   {row(typeDefTable), row(typeDefTable)},

		documentTable:        {blob, guid, blob, guid},
		methodDebugInfoTable: {row(documentTable), blob},
	}
}

// A table's rows count from one.
type table struct {
	data    []byte
	columns []uint64
	rows    uint64
}

func sum(widths []uint64) (total uint64) {
	for _, width := range widths {
		total += width
	}
	return total
}

// table returns one with no rows if it cannot be read, or follows one of unknown width.
func (m *metadata) table(wanted int) table {
	columns, offset := m.columns(), m.tablesOffset
	for i, widths := range columns[:wanted] {
		if widths == nil && m.rows[i] > 0 {
			return table{}
		}
		offset += m.rows[i] * sum(widths)
	}
	data := m.read(offset, m.rows[wanted]*sum(columns[wanted]))
	return table{data, columns[wanted], uint64(len(data)) / sum(columns[wanted])}
}

// cell returns 0 for a row that the table lacks.
func (t table) cell(row uint64, column int) uint64 {
	if row == 0 || row > t.rows {
		return 0
	}
	return number(t.data, (row-1)*sum(t.columns)+sum(t.columns[:column]), t.columns[column])
}
