package maps

import (
	"encoding/binary"
	"slices"

	"sonde/bpf/routines"
	"sonde/codegen/plan"
)

// An entry is one row of a kernel map. Its bytes are valid while it is visited.
type entry struct {
	kernelKey []byte
	// key is the script's.
	key []byte
	// standsFor is the cgroup whose name has taken the place of a stand-in there, or 0.
	standsFor uint64
	tag       plan.Tag
	// isLast says that no later entry of a pass has the same key.
	isLast bool
	// copies has a value for each CPU, or just one.
	copies []byte
}

func (e *entry) isKeyRow() bool { return e.tag.Bucket&plan.KeyRow != 0 }

func (m *Map) eachIn(store *kernelMap, visit func(*entry)) error {
	var e entry
	isLast := store == m.stores[len(m.stores)-1] && m.TagOffset == m.KeySize && m.standIns == nil
	return store.each(func(key, copies []byte) {
		e = entry{kernelKey: key, copies: copies, isLast: isLast}
		if m.TagOffset < m.KeySize {
			tag := key[m.TagOffset:]
			e.tag = plan.Tag{Generation: binary.NativeEndian.Uint32(tag), Bucket: binary.NativeEndian.Uint32(tag[4:])}
		}
		if m.LongKey {
			e.copies, key = copies[:m.ValueSize], copies[m.ValueSize:]
		}
		if m.Key != nil {
			e.key, e.standsFor = m.decoder.ReplaceStandIns(key[:m.Key.Size], m.standIns)
		}
		visit(&e)
	})
}

// encode returns the kernel's key and value for an entry whose key has been changed. It has one copy of its value.
func (m *Map) encode(e *entry) (key, value []byte) {
	key = slices.Clone(e.kernelKey)
	if !m.LongKey {
		copy(key, e.key)
		return key, e.copies
	}
	binary.NativeEndian.PutUint64(key, routines.DigestOf(e.key, m.Secret))
	return key, slices.Concat(e.copies, e.key, make([]byte, -len(e.key)&(wordSize-1)))
}

// each visits the entries of all the map's stores.
func (m *Map) each(visit func(*entry)) error {
	for _, store := range m.stores {
		if err := m.eachIn(store, visit); err != nil {
			return err
		}
	}
	return nil
}

// take deletes the entries for which taken returns true.
func (m *Map) take(taken func(*entry) bool) error {
	for _, store := range m.stores {
		var keys []byte
		err := m.eachIn(store, func(e *entry) {
			if taken(e) {
				keys = append(keys, e.kernelKey...)
			}
		})
		if err == nil {
			err = store.delete(keys)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// TakeStandIns moves the rows whose keys stand for some cgroups out of the kernel, with their names. No program may use those any more.
func (s *Set) TakeStandIns(cgroups map[uint64]bool) error {
	for layout, m := range s.maps {
		if layout.Accumulated && m.standIns != nil {
			if err := s.With(layout, func(m *Map) error { return m.move(func(e *entry) bool { return cgroups[e.standsFor] }) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// add merges an entry into the set.
func (s *rowSet) add(e *entry) { s.addTo(s.row(e.key), e) }

func (s *rowSet) addTo(row *row, e *entry) {
	for value := range slices.Chunk(e.copies, s.ValueSize) {
		s.addEntry(row, e.tag.Bucket, value)
	}
}
