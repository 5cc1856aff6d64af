package routines

import (
	"sync"

	"sonde/bpf/loader"
)

// CallGraph returns the frames of the library's functions. The caller must not change it.
var CallGraph = sync.OnceValues(func() (loader.CallGraph, error) {
	library, err := Spec()
	if err != nil {
		return nil, err
	}
	return loader.CallGraphOf(library), nil
})
