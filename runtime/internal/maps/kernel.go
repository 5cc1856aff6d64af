package maps

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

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
	keys, values []byte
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
	if m.keys == nil {
		batch := min(int(m.MaxEntries()), max(minBatch, batchBytes/(keySize+stride)))
		m.keys, m.values = make([]byte, batch*keySize), make([]byte, batch*stride)
	}
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := unpreempted(func() (int, error) {
			return m.BatchLookup(cursor, chunks(m.keys, keySize), chunks(m.values, valueSize), nil)
		})
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("reading the kernel's map: %w", err)
		}
		for i := range n {
			visit(m.keys[i*keySize:][:keySize], m.values[i*stride:][:stride])
		}
		if err != nil {
			return nil
		}
	}
}

// delete removes the keys, which lie end to end. A key may be gone already.
func (m *kernelMap) delete(keys []byte) error {
	for size := int(m.KeySize()); len(keys) > 0; {
		batch := keys[:min(len(keys), deletesAtOnce*size)]
		n, err := unpreempted(func() (int, error) { return m.BatchDelete(chunks(batch, size), nil) })
		if err == nil {
			keys = keys[len(batch):]
			continue
		}
		if !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("deleting from the kernel's map: %w", err)
		}
		keys = keys[(n+1)*size:]
	}
	return nil
}

// chunks views data as a [][size]byte, since the library counts a batch by a slice's length.
func chunks(data []byte, size int) any {
	element := reflect.ArrayOf(size, reflect.TypeFor[byte]())
	return reflect.SliceAt(element, unsafe.Pointer(unsafe.SliceData(data)), len(data)/size).Interface()
}
