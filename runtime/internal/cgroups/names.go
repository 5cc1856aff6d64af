package cgroups

// The builtins' names, in the kernel and for stand-ins: see plan.CgroupName.

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/loader"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

const (
	// The room in a map of names. A cgroup beyond that keeps its stand-ins.
	growingRows, fixedRows = 8192, 4096
	shortID                = 12
	unknown                = "[unknown]"
)

type nameMap struct {
	plan.CgroupName
	kernel *ebpf.Map
}

func (g *group) name(builtin string) string {
	none := ""
	if g.hidden { // A group above it may have one.
		none = unknown
	}
	switch c := g.container; {
	case builtin == checked.UnitName:
		return cmp.Or(g.unit, none)
	case c == nil:
		return none
	case builtin == checked.ContainerID:
		return c.ID[:min(len(c.ID), shortID)]
	case builtin == checked.ContainerName:
		return c.Name
	case builtin == checked.ContainerImage:
		return c.Image
	case builtin == checked.PodName:
		return c.Pod
	}
	return g.container.Namespace
}

// write fills a string's bytes, and cuts the text as the builtin's own size does.
func (m nameMap) write(to []byte, text string) []byte {
	clear(to)
	copy(to[:m.Size-1], text)
	return to
}

func (m nameMap) publish(g *group) {
	_ = m.kernel.Put(g.id, m.write(make([]byte, m.Size), g.name(m.Builtin))) // If it is full, programs say so.
}

// Serve keeps the maps of some builtins filled, until StopServing.
func (t *Tree) Serve(names []plan.CgroupName, maps *loader.Loader) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		if slices.ContainsFunc(t.names, func(m nameMap) bool { return m.CgroupName == name }) {
			continue
		}
		spec := &ebpf.MapSpec{Name: name.Map, Type: ebpf.Hash, KeySize: 8, ValueSize: uint32(name.Size), MaxEntries: uint32(fixedRows + len(t.groups))}
		if t.Features.Has(features.GrowingMaps) {
			spec.Flags, spec.MaxEntries = unix.BPF_F_NO_PREALLOC, max(spec.MaxEntries, growingRows)
		}
		maps.Declare(spec)
		kernel, err := maps.Map(name.Map)
		if err != nil {
			return err
		}
		m := nameMap{name, kernel}
		for _, g := range t.groups {
			m.publish(g)
		}
		t.names = append(t.names, m)
	}
	return nil
}

// StopServing comes before the loader closes its maps.
func (t *Tree) StopServing() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.names = nil
}

// StandsFor returns the cgroup for whose name a string's bytes stand in, or 0. It is for the goroutine that calls Serve.
func (t *Tree) StandsFor(text []byte) uint64 {
	if t.mapOf(text) == nil {
		return 0
	}
	return binary.NativeEndian.Uint64(text[8:])
}

func (t *Tree) mapOf(text []byte) *nameMap {
	for i, m := range t.names {
		if len(text) >= m.Size && binary.NativeEndian.Uint64(text) == m.Mark {
			return &t.names[i]
		}
	}
	return nil
}

// Replace overwrites a stand-in with its name.
func (t *Tree) Replace(text []byte) {
	id, name := t.StandsFor(text), unknown
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.groups[id] == nil {
		t.sync()
	}
	m := t.mapOf(text)
	if g := t.groups[id]; g != nil {
		name = g.name(m.Builtin)
	}
	m.write(text, name)
}
