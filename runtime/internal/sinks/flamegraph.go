package sinks

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"sonde/runtime/internal/report"
)

var (
	//go:embed flamegraph.html
	flamePage string
	//go:embed flamegraph.js
	flameScript string
	//go:embed live.js
	liveScript string
)

// flameData is what flamegraph.js draws. A frame is an index into Names and Kinds.
type flameData struct {
	Names []string    `json:"names"`
	Kinds []frameKind `json:"kinds"`
	Maps  []flameTree `json:"maps"`

	frames map[flameFrame]int32
}

type flameFrame struct {
	name string
	kind frameKind
}

// A flameTree lists the nodes of a call tree in preorder, siblings by name.
type flameTree struct {
	Frames []int32 `json:"frames"`
	Depths []int32 `json:"depths"`
	Selves []int64 `json:"selves"`
	// Unit is what they count, and About says where and when that was, and what is missing.
	Unit  string `json:"unit"`
	About string `json:"about"`
}

// writeFlameGraph writes one page that needs nothing else, with a graph for each map.
func writeFlameGraph(out io.Writer, profiles []*mapProfile) error {
	return writeFlamePage(out, profiles, flameScript)
}

// WriteLiveFlameGraph writes such a page for a server, from which the page fetches itself again to stay up to date.
func WriteLiveFlameGraph(out io.Writer, maps []*report.Map) error {
	return writeDocument(out, maps, func(out io.Writer, profiles []*mapProfile) error {
		return writeFlamePage(out, profiles, flameScript+liveScript)
	})
}

func writeFlamePage(out io.Writer, profiles []*mapProfile, script string) error {
	data := &flameData{frames: map[flameFrame]int32{}}
	if profiles == nil { // A prompt may end without a stack map.
		profiles = []*mapProfile{{Schema: &report.Schema{Name: "@"}}}
	}
	for _, m := range profiles {
		data.Maps = append(data.Maps, data.tree(m))
	}
	// Marshal escapes < and >, so no name can end the script element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	_, err = strings.NewReplacer("{{data}}", string(encoded), "{{script}}", script).WriteString(out, flamePage)
	return err
}

func (d *flameData) frame(name string, kind frameKind) int32 {
	index, known := d.frames[flameFrame{name, kind}]
	if !known {
		index = int32(len(d.Names))
		d.frames[flameFrame{name, kind}] = index
		d.Names, d.Kinds = append(d.Names, report.Printable(name)), append(d.Kinds, kind)
	}
	return index
}

// tree sorts the paths, after which each adds a node for what it does not share with the one before.
func (d *flameData) tree(m *mapProfile) flameTree {
	type weighted struct {
		frames []int32
		weight int64
	}
	root := d.frame(m.Name, otherFrame)
	paths := []weighted{{frames: []int32{root}}}
	for _, s := range m.samples {
		path := weighted{append(make([]int32, 0, len(s.locations)+len(s.labels)+1), root), s.weight}
		for name, kind := range s.fromRoot {
			path.frames = append(path.frames, d.frame(name, kind))
		}
		if s.weight > 0 {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b weighted) int {
		return slices.CompareFunc(a.frames, b.frames, func(x, y int32) int {
			if x == y {
				return 0
			}
			return cmp.Or(cmp.Compare(d.Names[x], d.Names[y]), cmp.Compare(x, y))
		})
	})
	tree := flameTree{Unit: m.unitName(), About: report.Printable(m.about())}
	var previous []int32
	for _, path := range paths {
		depth := 0
		for depth < len(previous) && previous[depth] == path.frames[depth] {
			depth++
		}
		for ; depth < len(path.frames); depth++ {
			tree.Frames, tree.Depths = append(tree.Frames, path.frames[depth]), append(tree.Depths, int32(depth))
			tree.Selves = append(tree.Selves, 0)
		}
		tree.Selves[len(tree.Selves)-1] += path.weight
		previous = path.frames
	}
	return tree
}

func (m *mapProfile) unitName() string {
	switch {
	case m.Period > 0:
		return "samples"
	case m.Unit == "count":
		return ""
	}
	return m.Unit
}

func (m *mapProfile) about() string {
	var parts []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(m.subject != "", "%s", m.subject)
	add(m.to.After(m.from), "%v from %s", m.to.Sub(m.from).Round(time.Millisecond), m.from.Format("2006-01-02 15:04:05 MST"))
	add(m.Period > 0, "a sample for each %v of CPU time", m.Period.Round(time.Microsecond))
	add(m.lost > 0, "%d events or updates were lost", m.lost)
	add(m.omitted > 0, "%s left out by --top", counted(m.omitted, "smaller row"))
	return strings.Join(parts, "; ")
}
