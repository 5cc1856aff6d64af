// Package dump writes a tree of structs as an indented outline.
package dump

import (
	"fmt"
	"reflect"
	"strings"
)

// Brief returns the few words that stand for a value, which may be none. ok is false for a value that has no brief form.
type Brief func(value any) (text string, ok bool)

// Outline gives each struct a line with its type and its short fields, and puts the others below it. Zero fields are left out.
func Outline(root any, brief Brief) string {
	o := outline{brief: brief}
	o.write(reflect.ValueOf(root), "", 0)
	return o.String()
}

type outline struct {
	strings.Builder
	brief Brief
}

// maxIndent keeps the outline of a very deep tree linear in size.
const maxIndent = 64

func (o *outline) write(v reflect.Value, label string, depth int) {
	for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			o.write(v.Index(i), label, depth)
		}
		return
	}
	o.WriteString(strings.Repeat("  ", min(depth, maxIndent)) + label + v.Type().Name())
	var below []reflect.StructField
	for field, value := range v.Fields() {
		switch text, short := o.short(value); {
		case value.IsZero() && value.Kind() != reflect.Uint64:
		case !short:
			below = append(below, field)
		case text != "" && field.Anonymous:
			o.WriteString(" " + text)
		case text != "":
			o.WriteString(" " + strings.ToLower(field.Name) + "=" + text)
		}
	}
	o.WriteByte('\n')
	for _, field := range below {
		o.write(v.FieldByIndex(field.Index), strings.ToLower(field.Name)+": ", depth+1)
	}
}

func (o *outline) short(v reflect.Value) (string, bool) {
	if v.IsZero() && v.Kind() != reflect.Uint64 {
		return "", true
	}
	if text, ok := o.brief(v.Interface()); ok {
		return text, true
	}
	switch value := v.Interface().(type) {
	case string, []string:
		return fmt.Sprintf("%q", value), true
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer, reflect.Slice, reflect.Struct:
		return "", false
	}
	return fmt.Sprint(v.Interface()), true
}
