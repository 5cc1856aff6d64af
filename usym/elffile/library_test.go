package elffile

import (
	"os"
	"testing"
)

func FuzzLoaderCache(f *testing.F) {
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	f.Add(cache)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, library := range parseLoaderCache(data) {
			if len(library) > maxPath {
				t.Errorf("a path of %d bytes", len(library))
			}
		}
	})
}
