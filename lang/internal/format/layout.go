package format

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxWidth   = 90
	indentUnit = 2
)

type shape uint8

const (
	plain    shape = iota // text, then parts, side by side
	wrapped               // parts with a space or a line break between them, aligned under the first
	indented              // parts, with their new lines one step further in
	lineEnd               // the end of a line
)

// A box is output whose line breaks are not chosen yet.
type box struct {
	shape shape
	text  string
	parts []*box
	width int  // on one line
	tall  bool // it takes several lines anyway
}

var newline = &box{shape: lineEnd, tall: true}

func text(s string) *box {
	return &box{text: s, width: utf8.RuneCountInString(s), tall: strings.Contains(s, "\n")}
}

func boxOf(s shape, parts []*box) *box {
	b := &box{shape: s, parts: parts}
	for i, part := range parts {
		b.width += part.width
		if s == wrapped && i > 0 {
			b.width++
		}
		b.tall = b.tall || part.tall
	}
	return b
}

func row(parts ...*box) *box { return boxOf(plain, parts) }

func between(before string, b *box, after string) *box { return row(text(before), b, text(after)) }

// separated puts a separator after all parts but the last, and lets lines break there.
func separated(separator string, parts []*box) *box {
	for i, part := range parts[:max(0, len(parts)-1)] {
		parts[i] = row(part, text(separator))
	}
	return boxOf(wrapped, parts)
}

// page lays boxes out.
type page struct {
	out            []byte
	column, indent int
}

// put writes b. after is the width of what has to follow it on its last line.
func (p *page) put(b *box, after int) {
	switch b.shape {
	case lineEnd:
		p.breakLine(p.indent)
	case wrapped:
		p.wrap(b, after)
	case indented:
		p.indent += indentUnit
		p.sideBySide(b, after)
		p.indent -= indentUnit
	case plain:
		p.out, p.column = append(p.out, b.text...), p.column+utf8.RuneCountInString(b.text)
		p.sideBySide(b, after)
	}
}

func (p *page) sideBySide(b *box, after int) {
	following := make([]int, len(b.parts))
	for i, part := range slices.Backward(b.parts) {
		following[i] = after
		if after += part.width; part.tall {
			after = 0
		}
	}
	for i, part := range b.parts {
		p.put(part, following[i])
	}
}

// wrap fills lines from the last one up, as bpftrace does, which leaves a format string apart from its arguments.
func (p *page) wrap(b *box, after int) {
	margin := p.column
	startsLine := make([]bool, len(b.parts))
	used := after - 1
	for i, part := range slices.Backward(b.parts) {
		if used += part.width + 1; margin+used > maxWidth && i+1 < len(b.parts) && !b.tall {
			startsLine[i+1], used = true, part.width
		}
	}
	for i, part := range b.parts {
		switch {
		case startsLine[i]:
			p.breakLine(margin)
		case i > 0:
			p.put(text(" "), 0)
		}
		if i+1 < len(b.parts) {
			p.put(part, 0)
		} else {
			p.put(part, after)
		}
	}
}

func (p *page) breakLine(column int) {
	p.out = append(bytes.TrimRight(p.out, " "), '\n')
	p.out, p.column = append(p.out, strings.Repeat(" ", column)...), column
}
