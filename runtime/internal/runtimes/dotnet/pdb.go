package dotnet

// A portable PDB has the line of each statement of the IL. It lies beside its assembly, or is embedded in it.

import (
	"bytes"
	"compress/flate"
	"io"
	"path"
	"strings"

	"sonde/usym/elffile"
	"sonde/usym/store"
)

// The kinds of entry in an image's debug directory, and the columns that are read.
const (
	codeViewEntry, embeddedEntry   = 2, 17
	documentName                   = 0
	methodDocument, sequencePoints = 0, 1
)

type pdb struct {
	documents, methods table
	blobs              []byte
}

// findPDB returns nil unless there is one of the image's own build.
func findPDB(m *image, view *elffile.View, assemblyPath string) (found *pdb) {
	const idStart, idBytes, pathStart, deflatedStart = 4, 16, 24, 8
	entry := m.debugData(codeViewEntry)
	if len(entry) < pathStart {
		return nil
	}
	use := func(s source) bool {
		if m := openMetadata(s, 0); bytes.HasPrefix(m.stream("#Pdb"), entry[idStart:idStart+idBytes]) {
			found = &pdb{m.table(documentTable), m.table(methodDebugInfoTable), m.stream("#Blob")}
		}
		return found != nil
	}
	if embedded := m.debugData(embeddedEntry); embedded != nil {
		// One that is damaged has fewer lines.
		data, _ := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(from(embedded, deflatedStart))), maxPartBytes))
		use(source{bytes.NewReader(data)})
		return found
	}
	built := strings.ReplaceAll(textAt(entry, pathStart), `\`, "/")
	useFile(view, path.Join(path.Dir(assemblyPath), path.Base(built)), use)
	return found
}

// A blob is read from its start.
type blob []byte

// compressed reads a number whose highest bits give its size, and says how many other bits it has.
func (b *blob) compressed() (value uint64, width int) {
	size, width := 1, 7
	switch first := number(*b, 0, 1); {
	case first >= 0xc0:
		size, width = 4, 29
	case first >= 0x80:
		size, width = 2, 14
	}
	for range size {
		value, *b = value<<8|number(*b, 0, 1), from(*b, 1)
	}
	return value & (1<<width - 1), width
}

func (b *blob) unsigned() uint64 {
	value, _ := b.compressed()
	return value
}

// signed reads a number whose sign is its lowest bit.
func (b *blob) signed() int64 {
	value, width := b.compressed()
	return int64(value>>1) - int64(value&1<<(width-1))
}

// blob returns nil for one that is cut short, or too long to be read for each frame.
func (p *pdb) blob(index, longest uint64) blob {
	b := blob(from(p.blobs, index))
	if size := b.unsigned(); size <= min(longest, uint64(len(b))) {
		return b[:size]
	}
	return nil
}

// document returns a path, which is stored as a separator and its parts.
func (p *pdb) document(row uint64) string {
	const longest = 4096
	b := p.blob(p.documents.cell(row, documentName), longest)
	if len(b) == 0 {
		return ""
	}
	separator := bytes.TrimRight(b[:1], "\x00")
	var name []byte
	for b = b[1:]; len(b) > 0 && len(name) < longest; {
		if name = append(name, p.blob(b.unsigned(), longest)...); len(b) > 0 {
			name = append(name, separator...)
		}
	}
	return string(name)
}

// sourceAt returns the line of the last visible sequence point at or before an offset in a method's IL, or else of its first.
func (p *pdb) sourceAt(method uint64, il uint32) store.Source {
	const longest = 256 << 10
	b, document := p.blob(p.methods.cell(method, sequencePoints), longest), p.methods.cell(method, methodDocument)
	if b.unsigned(); document == 0 { // after the signature of the locals
		document = b.unsigned()
	}
	var offset, lineDocument uint64
	var line int64
	for first := true; len(b) > 0; first = false {
		delta := b.unsigned()
		if delta == 0 && !first {
			document = b.unsigned()
			continue
		}
		if offset += delta; offset > uint64(il) && line != 0 {
			break
		}
		// A difference in columns has a sign only if there is one in lines, but takes the same bytes. With neither, the point is hidden.
		if lines, columns := b.unsigned(), b.unsigned(); lines == 0 && columns == 0 {
			continue
		}
		if lineDocument = document; line == 0 {
			line = int64(b.unsigned())
		} else {
			line += b.signed()
		}
		b.unsigned() // the column
	}
	if file := p.document(lineDocument); line > 0 && file != "" {
		return store.Source{File: file, Line: int(line)}
	}
	return store.Source{}
}
