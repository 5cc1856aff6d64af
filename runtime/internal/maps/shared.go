package maps

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/bpf/loader"
	"sonde/codegen/plan"
)

// Kernel is what user space shares with the running programs: their maps and their words.
type Kernel struct {
	loader *loader.Loader
	arrays map[string][]byte
	// outer is an array of maps, and inner is a map to put in it.
	outer, inner *ebpf.Map
}

// NewKernel returns a view of the loader's maps.
func NewKernel(l *loader.Loader) *Kernel {
	return &Kernel{loader: l, arrays: map[string][]byte{}}
}

// Word returns the word itself, mapped into this process until Close.
func (k *Kernel) Word(word plan.Word) (*atomic.Uint64, error) {
	memory, mapped := k.arrays[word.Map]
	if !mapped {
		array, err := k.loader.Map(word.Map)
		if err != nil {
			return nil, err
		}
		memory, err = unix.Mmap(array.FD(), 0, int(array.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return nil, fmt.Errorf("mapping %s: %w", word.Map, err)
		}
		k.arrays[word.Map] = memory
	}
	return (*atomic.Uint64)(unsafe.Pointer(&memory[word.Offset:][:8][0])), nil
}

// Wait returns once every program that is running now has finished. The kernel does so after
// any update of a map of maps, so that the caller knows the old inner map to be out of use.
func (k *Kernel) Wait() (err error) {
	spec := ebpf.MapSpec{Name: "sonde_wait", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	if k.inner == nil {
		k.inner, err = ebpf.NewMap(&spec)
	}
	if k.outer == nil && err == nil {
		outer := spec
		outer.Type, outer.InnerMap = ebpf.ArrayOfMaps, &spec
		k.outer, err = ebpf.NewMap(&outer)
	}
	if err == nil {
		_, err = unpreempted(func() (int, error) { return 0, k.outer.Put(uint32(0), k.inner) })
	}
	if err != nil {
		return fmt.Errorf("waiting for running programs: %w", err)
	}
	return nil
}

// Close releases all that k has mapped or created.
func (k *Kernel) Close() error {
	err := errors.Join(k.outer.Close(), k.inner.Close())
	for _, memory := range k.arrays {
		err = errors.Join(err, unix.Munmap(memory))
	}
	clear(k.arrays)
	return err
}
