package probe

import (
	"fmt"
	"strconv"
	"strings"

	"sonde/lang/diag"
)

// AttachPoint is one parsed probe of a block. Path, Group and Name may hold wildcards.
type AttachPoint struct {
	Kind  Kind
	Span  diag.Span
	Label string // the NAME of NAME=probe; not part of String

	Path  string // uprobe, usdt: the binary or library. iter: where to pin it
	Group string // a kernel module, a tracepoint's category, a USDT's provider, or "cpp" or Inline for a uprobe
	Name  string // the function, event, iterator, test, benchmark or signal

	Alternative bool // whether Name is one of those in "a|b"

	Address uint64 // kprobe and uprobe when Name is empty; watchpoint
	Offset  uint64 // kprobe, uprobe: from the start of Name

	Source       string // uprobe by source line
	Line, Column int

	Unit  string // interval, profile: "hz", "s", "ms" or "us"
	Count uint64 // interval, profile: in Unit. software, hardware: events a sample, 0 for the default

	ProgramID uint32 // fentry:bpf; 0 for any
	Length    int    // watchpoint
	Mode      string // watchpoint: of "r", "w" and "x"
}

var unitNanoseconds = map[string]uint64{"us": 1e3, "ms": 1e6, "s": 1e9}

// Period returns the nanoseconds between two runs of an interval or profile probe.
func (ap AttachPoint) Period() uint64 {
	if ap.Unit == "hz" {
		return max(1, 1e9/ap.Count)
	}
	return ap.Count * unitNanoseconds[ap.Unit]
}

// HasWildcard reports whether ap is a pattern.
func (ap AttachPoint) HasWildcard() bool { return strings.Contains(ap.Path+ap.Group+ap.Name, "*") }

// HasAlternatives reports whether ap may have several files or names, as in "a|b".
func (ap AttachPoint) HasAlternatives() bool {
	return strings.Contains(ap.Path, "|") || len(Alternatives(ap.Name)) > 1
}

// String spells ap with its type's full name.
func (ap AttachPoint) String() string {
	switch {
	case ap.Kind == Self:
		return "self:signal:" + ap.Name
	case ap.Kind == Watchpoint:
		return fmt.Sprintf("watchpoint:%#x:%d:%s", ap.Address, ap.Length, ap.Mode)
	case ap.Source != "":
		return fmt.Sprintf("%s:%s@%s:%d%s", ap.Kind, ap.Path, ap.Source, ap.Line, optional(":", uint64(ap.Column)))
	}
	// A listing calls this for every function of the kernel, so it formats only what is there.
	file, pin, place := ap.Path, "", ap.Name
	if ap.Kind == Iter {
		file, pin = "", ap.Path
	}
	if place == "" && ap.Address != 0 {
		place = fmt.Sprintf("%#x", ap.Address)
	}
	parts := append(make([]string, 0, 8), string(ap.Kind))
	for _, part := range [...]string{file, ap.Group, optional("", uint64(ap.ProgramID)), place, pin, ap.Unit, optional("", ap.Count)} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ":") + optional("+", ap.Offset)
}

// optional spells a number after a prefix, unless it is zero.
func optional(prefix string, n uint64) string {
	if n == 0 {
		return ""
	}
	return prefix + strconv.FormatUint(n, 10)
}

// Match reports whether name fits pattern, in which each * stands for any text.
func Match(pattern, name string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, first)
	for ok {
		var piece string
		if piece, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, piece)
		}
		_, name, ok = strings.Cut(name, piece)
	}
	return false
}
