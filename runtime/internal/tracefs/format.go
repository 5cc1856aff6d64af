package tracefs

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// A Format describes the record of a tracepoint.
type Format struct {
	ID uint64
	// Fields begins with those that all records have, whose names start with "common_".
	Fields []Field
}

// A Field is one member of a tracepoint's record.
type Field struct {
	// Declaration is the kernel's own text, such as "char comm[16]".
	Declaration string
	// Type is what precedes the name, and Dimensions what follows it: "char" and "[16]".
	Type, Name, Dimensions string
	Offset, Size           int
	Signed                 bool
}

// ReadFormat describes a tracepoint. If there is none of that name, the error wraps fs.ErrNotExist.
func ReadFormat(category, name string) (*Format, error) {
	text, err := ReadFile(path.Join("events", category, name, "format"))
	if err != nil {
		return nil, err
	}
	return parseFormat(text)
}

func parseFormat(text string) (*Format, error) {
	format := &Format{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		var err error
		switch key {
		case "ID":
			format.ID, err = strconv.ParseUint(strings.TrimSpace(value), 10, 64)
		case "field":
			var field Field
			field, err = parseField(value)
			format.Fields = append(format.Fields, field)
		}
		if err != nil {
			return nil, fmt.Errorf("tracepoint format line %q: %w", line, err)
		}
	}
	return format, nil
}

// parseField reads text such as "char comm[16];	offset:8;	size:16;	signed:0;".
func parseField(text string) (Field, error) {
	declaration, layout, _ := strings.Cut(text, ";")
	field := Field{Declaration: declaration}
	if _, err := fmt.Sscanf(layout, " offset:%d; size:%d; signed:%t;", &field.Offset, &field.Size, &field.Signed); err != nil {
		return field, err
	}
	// A dimension can be any C expression, and the type can have brackets too: "__data_loc char[] name".
	end := len(declaration)
	if strings.HasSuffix(declaration, "]") {
		end = strings.IndexByte(declaration, '[')
	}
	if end < 0 {
		return field, strconv.ErrSyntax
	}
	start := strings.LastIndexAny(declaration[:end], " *") + 1
	field.Type, field.Name, field.Dimensions = strings.TrimSpace(declaration[:start]), declaration[start:end], declaration[end:]
	return field, nil
}
