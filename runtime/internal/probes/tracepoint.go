package probes

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/runtime/internal/tracefs"
)

type tracepoint struct{ *Set }

func (tracepoint) expand(point probe.AttachPoint) ([]probe.Target, error) {
	if !point.HasWildcard() { // One format is far quicker to read than the whole list.
		_, err := tracefs.ReadFormat(point.Group, point.Name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
			return nil, nil
		}
		return []probe.Target{matched(point, point.Group, point.Name)}, err
	}
	events, err := tracefs.Events()
	slices.Sort(events)
	var targets []probe.Target
	for _, event := range events {
		if category, name, _ := strings.Cut(event, ":"); probe.Match(point.Group, category) && probe.Match(point.Name, name) {
			targets = append(targets, matched(point, category, name))
		}
	}
	return targets, err
}

func (tracepoint) attach(j *job) error {
	return j.each(func(i int, program *ebpf.Program) error {
		format, err := tracefs.ReadFormat(j.Targets[i].Group, j.Targets[i].Name)
		if err != nil {
			return err
		}
		return j.openTrace(i, program, unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: format.ID}, 0)
	})
}

// ownFields leaves out the header of the record, which a program may not read.
func ownFields(target probe.Target) ([]tracefs.Field, error) {
	format, err := tracefs.ReadFormat(target.Group, target.Name)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(format.Fields, func(f tracefs.Field) bool { return strings.HasPrefix(f.Name, "common_") }), nil
}

func (tracepoint) declarations(target probe.Target) ([]string, error) {
	fields, err := ownFields(target)
	var lines []string
	for _, field := range fields {
		lines = append(lines, field.Declaration)
	}
	return lines, err
}

func (t tracepoint) signature(target probe.Target) (probe.Signature, error) {
	fields, err := ownFields(target)
	var signature probe.Signature
	for _, field := range fields {
		arg := probe.Arg{Name: field.Name, Location: probe.Location{Storage: probe.InContext, Offset: int64(field.Offset)}}
		if strings.HasPrefix(field.Type, "__data_loc ") {
			arg.Storage, arg.Type = probe.InDataLoc, types.Int64.In(types.Kernel)
		} else {
			arg.Type = t.fieldType(field)
		}
		signature.Args = append(signature.Args, arg)
	}
	return signature, err
}

// fieldType needs the kernel's types only for a field that names one of them.
func (t tracepoint) fieldType(field tracefs.Field) *types.Type {
	if field.Dimensions != "" {
		element := t.Types.Parse(field.Type)
		if strings.TrimPrefix(field.Type, "const ") == "char" {
			return types.StringOf(field.Size)
		}
		if element.Size == 0 {
			element = types.Uint8
		}
		return types.ArrayOf(element, field.Size/element.Size)
	}
	// The size in the record counts, not the type's: a system call's arguments all take 8 bytes.
	if strings.Contains(field.Type, "*") || field.Type == "bool" || strings.HasPrefix(field.Type, "enum ") {
		if declared := t.Types.Parse(field.Type); declared.Size == field.Size {
			return declared
		}
	}
	return types.Integer(field.Size, field.Signed)
}
