// Package format prints a script in the standard layout.
//
// The tree becomes boxes (layout.go), which are then broken into lines. Comments
// are not in the tree. They wait in a queue, and each list of items or statements
// takes those that come before its next member, so none can be lost.
package format

import (
	"strings"

	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
)

// Script returns the text of a script in the standard layout. The error is a diag.List.
func Script(file *diag.File) (string, error) {
	script, errs := syntax.Parse(file)
	if errs != nil {
		return "", errs
	}
	f := &formatter{file: file, comments: script.Comments}
	items := list{formatter: f}
	for _, item := range script.Items {
		items.add(item, func() *box { return f.item(item) })
	}
	items.commentsBefore(len(file.Text))
	var p page
	p.put(row(append(items.boxes, newline)...), 0)
	formatted := strings.TrimLeft(string(p.out), "\n")
	// Spaces and parentheses may take a script past a limit of the parser.
	if _, errs := syntax.Parse(diag.NewFile(file.Name, formatted)); errs != nil {
		return "", diag.List{diag.Errorf(diag.Span{}, "cannot format %s: %s", file.Name, errs[0].Message)}
	}
	return formatted, nil
}

type formatter struct {
	file     *diag.File
	comments []syntax.Range // those not yet placed
}

func (f *formatter) source(r syntax.Range) *box { return text(f.file.Text[r.Start:r.End]) }

func (f *formatter) hasCommentBefore(offset int) bool {
	return len(f.comments) > 0 && f.comments[0].Start < offset
}

// list collects things that take a line each, with the comments and empty lines among them.
type list struct {
	*formatter
	boxes []*box
	open  bool // whether a comment may join the last line
}

func (l *list) add(member syntax.Located, build func() *box) {
	l.commentsBefore(member.Range().Start)
	l.startLine(member.Range().Start)
	_, isC := member.(*syntax.CText) // A comment would become part of a preprocessor line.
	l.boxes, l.open = append(l.boxes, build()), !isC || l.file.Text[member.Range().Start] != '#'
}

// startLine starts a line for the text at offset, after as many empty lines as come before that.
func (l *list) startLine(offset int) {
	for range max(1, l.newlinesBefore(offset)) {
		l.boxes = append(l.boxes, newline)
	}
}

func (f *formatter) newlinesBefore(offset int) int {
	before := f.file.Text[:offset]
	return strings.Count(before[len(strings.TrimRight(before, " \t\r\n\f\v")):], "\n")
}

func (l *list) commentsBefore(offset int) {
	for ; l.hasCommentBefore(offset); l.comments = l.comments[1:] {
		at := l.comments[0]
		if l.open && l.newlinesBefore(at.Start) == 0 {
			l.boxes = append(l.boxes, &box{text: " "})
		} else {
			l.startLine(at.Start)
		}
		comment := strings.TrimRight(l.file.Text[at.Start:at.End], " \t\r")
		l.boxes, l.open = append(l.boxes, l.comment(comment, at.Start)), strings.HasPrefix(comment, "/*")
	}
}

// comment has no width, so that it never makes code wrap. If it has lines
// to itself, it keeps the shape of those as it moves in or out.
func (f *formatter) comment(comment string, offset int) *box {
	margin := f.file.Text[strings.LastIndexByte(f.file.Text[:offset], '\n')+1 : offset]
	lines := strings.Split(comment, "\n")
	parts := []*box{{text: lines[0], tall: true}}
	for _, line := range lines[1:] {
		if inner, ok := strings.CutPrefix(line, margin); ok && strings.TrimSpace(margin) == "" {
			parts = append(parts, newline, &box{text: inner})
		} else {
			parts = append(parts, &box{text: "\n" + line})
		}
	}
	return row(parts...)
}

// braced closes a list whose members stand between braces, the last of which ends at offset.
func (l *list) braced(offset int) *box {
	if l.commentsBefore(offset); len(l.boxes) == 0 {
		return text("{}")
	}
	return row(text("{"), boxOf(indented, l.boxes), newline, text("}"))
}

func (f *formatter) item(item syntax.Item) *box {
	switch item := item.(type) {
	case *syntax.CText:
		if strings.HasPrefix(item.Text, "#") || strings.HasSuffix(item.Text, ";") {
			return text(item.Text)
		}
		return text(item.Text + ";")
	case *syntax.Config:
		settings := list{formatter: f}
		for _, s := range item.Settings {
			settings.add(s, func() *box { return f.line(s, text(s.Name+" = "+s.Value+";")) })
		}
		return row(text("config = "), settings.braced(item.Range().End))
	case *syntax.Import:
		return f.line(item, text("import "+item.Path+";"))
	case *syntax.MapDecl:
		return f.line(item, between("let "+item.Name+" = "+item.Storage+"(", f.expr(item.Entries), ");"))
	case *syntax.Macro:
		var params []*box
		for _, param := range item.Params {
			params = append(params, text(param.Text))
		}
		return row(between("macro "+item.Name.Text+"(", separated(",", params), ")"), newline, f.block(item.Body, true))
	}
	return f.probe(item.(*syntax.Probe))
}

// line returns the box built for a node, unless there are comments
// in the middle of it: only as it was written do they keep their places.
func (f *formatter) line(node syntax.Located, built *box) *box {
	whole := node.Range()
	if built.tall || !f.hasCommentBefore(whole.End) {
		return built
	}
	for f.hasCommentBefore(whole.End) {
		f.comments = f.comments[1:]
	}
	return f.source(whole)
}

func (f *formatter) probe(probe *syntax.Probe) *box {
	head := list{formatter: f}
	for i, point := range probe.Points {
		spelt := point.Text
		if i+1 < len(probe.Points) {
			spelt += ","
		}
		head.add(point, func() *box { return text(spelt) })
	}
	if probe.Predicate != nil {
		head.commentsBefore(probe.Predicate.Range().Start)
		head.boxes = append(head.boxes, newline, between("/", f.line(probe.Predicate, f.predicate(probe.Predicate)), "/"))
	}
	head.commentsBefore(probe.Body.Range().Start)
	for head.boxes[0] == newline { // The list of items has started the line.
		head.boxes = head.boxes[1:]
	}
	return row(row(head.boxes...), newline, f.block(probe.Body, false))
}
