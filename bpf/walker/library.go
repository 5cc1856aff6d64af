package walker

import (
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"sonde/bpf/loader"
)

// measured is the library as CallGraph read it, until New takes it. Reading it takes milliseconds.
var measured atomic.Pointer[ebpf.CollectionSpec]

// CallGraph returns the frames of the library's functions. The caller must not change it.
var CallGraph = sync.OnceValues(func() (loader.CallGraph, error) {
	library, err := loadWalker()
	if err != nil {
		return nil, err
	}
	defer measured.Store(library)
	return loader.CallGraphOf(library), nil
})

// takeLibrary returns a copy of the library that is the caller's to change.
func takeLibrary() (*ebpf.CollectionSpec, error) {
	if library := measured.Swap(nil); library != nil {
		return library, nil
	}
	return loadWalker()
}
