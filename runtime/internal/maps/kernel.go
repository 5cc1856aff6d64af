package maps

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/cilium/ebpf"
)

const (
	// batchBytes is about how much one system call reads.
	batchBytes = 256 << 10
	// minBatch must exceed the entries in one of a hash table's buckets, which come out together.
	minBatch = 32
	// deletesAtOnce keeps a call, during which no other thread gets the CPU, to about a millisecond.
	deletesAtOnce = 4096
)

// A kernelMap is one of the hash maps that hold a script's map.
type kernelMap struct {
	*ebpf.Map
	// copies is the number of values under each key: one for each CPU, or just one.
	copies int
	// keys and values are kept between reads.
	keys, values chunks
}

func newKernelMap(m *ebpf.Map) (*kernelMap, error) {
	if m.Type() != ebpf.PerCPUHash {
		return &kernelMap{Map: m, copies: 1}, nil
	}
	cpus, err := ebpf.PossibleCPU()
	return &kernelMap{Map: m, copies: cpus}, err
}

// each visits every entry, with all its copies of the value. The bytes are valid during the visit.
func (m *kernelMap) each(visit func(key, copies []byte)) error {
	keySize, valueSize := int(m.KeySize()), int(m.ValueSize())
	stride := valueSize * m.copies
	if !m.keys.IsValid() {
		batch := min(int(m.MaxEntries()), max(minBatch, batchBytes/(keySize+stride)))
		m.keys, m.values = newChunks(batch, keySize), newChunks(batch*m.copies, valueSize)
	}
	var copies []byte
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := unpreempted(func() (int, error) {
			return m.BatchLookup(cursor, m.keys.Interface(), m.values.Interface(), nil)
		})
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("reading the kernel's map: %w", err)
		}
		for i := range n {
			copies = copies[:0]
			for cpu := range m.copies {
				copies = append(copies, m.values.at(i*m.copies+cpu)...)
			}
			visit(m.keys.at(i), copies)
		}
		if err != nil {
			return nil
		}
	}
}

// delete removes the keys, which lie end to end. A key may be gone already.
func (m *kernelMap) delete(keys []byte) error {
	size := int(m.KeySize())
	all := newChunks(len(keys)/size, size)
	for i := range all.Len() {
		copy(all.at(i), keys[i*size:])
	}
	for next := 0; next < all.Len(); {
		batch := all.Slice(next, min(all.Len(), next+deletesAtOnce))
		switch n, err := unpreempted(func() (int, error) { return m.BatchDelete(batch.Interface(), nil) }); {
		case err == nil:
			next += batch.Len()
		case errors.Is(err, ebpf.ErrKeyNotExist):
			next += n + 1
		default:
			return fmt.Errorf("deleting from the kernel's map: %w", err)
		}
	}
	return nil
}

// chunks is a [][size]byte, since the library counts a batch by a slice's length.
type chunks struct{ reflect.Value }

func newChunks(n, size int) chunks {
	return chunks{reflect.MakeSlice(reflect.SliceOf(reflect.ArrayOf(size, reflect.TypeFor[byte]())), n, n)}
}

func (c chunks) at(i int) []byte { return c.Index(i).Bytes() }
