package values

import (
	"bytes"
	"maps"
	"os/user"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/stacks"
	"sonde/usym/procfs"
)

// A Decoder turns values into those of reports. It looks up and remembers what they stand for.
// It is for one goroutine.
type Decoder struct {
	Config *config.Config
	// Stacks may be nil if no value is a stack or a user symbol.
	Stacks *stacks.Service
	Kernel *ksyms.Table
	// Cgroups is nil until a script uses their names.
	Cgroups CgroupNames
	// ForProfile keeps the rows of the names mode apart by their offsets, since a profile has addresses.
	ForProfile bool
	// Warn is told, once, why kernel symbols cannot be had.
	Warn           func(message string)
	warnedOfKernel bool

	texts                   []string
	literals                map[string]bool
	booted, monotonicOrigin time.Time

	names     cache[nameQuery, *named]
	frames    cache[frameQuery, *report.Frame]
	usernames cache[uint64, report.Value]
	cgroups   cache[cgroupQuery, report.Value]
	layouts   map[*types.Type]*report.Layout
	renderer  report.Renderer
	// kept is apart from scratch, which Decode uses.
	scratch, kept []byte
}

// Decode returns a value with all its names. The result does not refer to the value's bytes.
func (d *Decoder) Decode(v Value) report.Value {
	switch v.Type.Kind {
	case types.Bool:
		return report.Bool(v.Word() != 0)
	case types.Int:
		if v.Type.Float {
			return v.Float()
		}
		number := report.Integer(v.Word(), v.Type.Signed)
		if name := enumerator(v); name != "" {
			return report.Enum{Name: name, Number: number}
		}
		return number
	case types.Pointer:
		return report.Pointer(v.Word())
	case types.String:
		text := v.Contents()
		return report.String{Text: string(text), Trailer: d.trailer(v, text), Literal: d.literals[string(text)]}
	case types.Buffer:
		return report.Buffer(bytes.Clone(v.Contents()))
	case types.Array:
		if layout := d.Layout(v.Type); layout != nil {
			return &report.Packed{Layout: layout, Bytes: string(v.bytes)}
		}
		return report.Array(d.members(v))
	case types.Tuple:
		return report.Tuple(d.members(v))
	case types.Record:
		return report.Record(d.fields(v))
	case types.Struct:
		if showsView(v.Type) {
			return d.decodeView(v)
		}
		return report.Struct(d.fields(v))
	case types.UStack, types.KStack, types.USym, types.KSym:
		return d.name(v).value
	case types.Inet, types.MAC, types.Timestamp:
		d.scratch = d.AppendText(d.scratch[:0], v, report.Style{})
		return report.Formatted(d.scratch)
	case types.CgroupPath:
		return d.cgroupPath(v.Member(0).Word(), d.text(v.Member(1).Word()))
	case types.Username:
		return d.user(v.Word())
	}
	return nil
}

func (d *Decoder) members(v Value) []report.Value {
	members := make([]report.Value, v.Len())
	for i := range members {
		members[i] = d.Decode(v.Member(i))
	}
	return members
}

func (d *Decoder) fields(v Value) []report.Field {
	fields := make([]report.Field, v.Len())
	for i, field := range v.Type.Fields() {
		fields[i] = report.Field{Name: field.Name, Value: d.Decode(v.Member(i))}
	}
	return fields
}

// enumerator returns the name of an integer, if its type is an enum that has one for it.
func enumerator(v Value) string {
	if enum := v.Type.Enum; enum != nil {
		for _, e := range enum.Values {
			if Extend(e.Value, 8*v.Type.Size, v.Type.Signed) == v.Word() {
				return e.Name
			}
		}
	}
	return ""
}

// trailer returns what follows a string's text. Only one that was cut short fills all of its longest size.
func (d *Decoder) trailer(v Value, text []byte) string {
	if len(text) == v.Type.Size && (len(text) >= d.Config.MaxStrlen || v.Type.Clipped) {
		return d.Config.StrTruncTrailer
	}
	return ""
}

// AddTexts takes all the texts that values refer to by number, and more of the script's own
// strings, which a terminal gets as they are.
func (d *Decoder) AddTexts(texts, literals []string) {
	// Reports on their way share the old literals, through their layouts.
	earlier := d.literals
	d.texts, d.literals, d.layouts = texts, map[string]bool{}, nil
	maps.Copy(d.literals, earlier)
	for _, literal := range literals {
		d.literals[literal] = true
	}
}

func (d *Decoder) text(index uint64) string {
	if index >= uint64(len(d.texts)) {
		return ""
	}
	return d.texts[index]
}

// Time returns the moment at which a clock had the given reading.
func (d *Decoder) Time(clock types.Clock, nanoseconds uint64) time.Time {
	if clock == types.TAIClock || clock == types.SoftTAIClock {
		return time.Unix(0, int64(nanoseconds))
	}
	origin, id := &d.booted, int32(unix.CLOCK_BOOTTIME)
	if clock == types.MonotonicClock { // It stands still during a suspend.
		origin, id = &d.monotonicOrigin, unix.CLOCK_MONOTONIC
	}
	if origin.IsZero() {
		*origin = procfs.Origin(id)
	}
	return origin.Add(time.Duration(nanoseconds))
}

func (d *Decoder) user(id uint64) report.Value {
	return d.usernames.get(id, func() (report.Value, int) {
		if found, err := user.LookupId(strconv.FormatUint(id, 10)); err == nil {
			return report.User{ID: id, Name: found.Username}, len(found.Username)
		}
		return report.User{ID: id}, 0
	})
}
