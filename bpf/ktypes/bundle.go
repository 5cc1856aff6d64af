package ktypes

import (
	"archive/zip"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/cilium/ebpf/btf"
)

const bundleOrigin = "the embedded bundle"

// bundleFile is a zip archive of a BTFHub tree, as WriteBundle makes it.
//
//go:embed bundle.zip
var bundleFile string

func bundle() fs.FS {
	archive, err := zip.NewReader(strings.NewReader(bundleFile), int64(len(bundleFile)))
	if err != nil {
		panic("ktypes: the embedded bundle.zip is damaged: " + err.Error())
	}
	return archive
}

// WriteBundle reduces each kernel of a BTFHub tree to the named structs, and writes the
// result in the form that is embedded as bundle.zip.
func WriteBundle(w io.Writer, folder string, structs []string) error {
	tree := os.DirFS(folder)
	names, _ := fs.Glob(tree, "*/*/*/*.btf*")
	if len(names) == 0 {
		return fmt.Errorf("%s has no file like DISTRIBUTION/VERSION/ARCHITECTURE/RELEASE%s", folder, archiveSuffix)
	}
	archive := zip.NewWriter(w)
	for _, name := range names {
		spec, err := readFile(tree, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		raw, err := reduce(spec, append([]string{"task_struct"}, structs...))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		entry, err := archive.Create(strings.TrimSuffix(name, ".tar.xz"))
		if err != nil {
			return err
		}
		if _, err := entry.Write(raw); err != nil {
			return err
		}
	}
	return archive.Close()
}

// reduce returns BTF with those of the structs that the kernel has, and the types that
// they embed. Every pointer becomes a pointer to void, or the rest of the kernel would follow.
func reduce(spec *btf.Spec, structs []string) ([]byte, error) {
	var kept []btf.Type
	for _, name := range structs {
		found, err := First[*btf.Struct](spec, name)
		if errors.Is(err, btf.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		cutPointers(found)
		kept = append(kept, found)
	}
	builder, err := btf.NewBuilder(kept, nil)
	if err != nil {
		return nil, err
	}
	return builder.Marshal(nil, nil)
}

func cutPointers(t btf.Type) {
	switch t := btf.UnderlyingType(t).(type) {
	case *btf.Pointer:
		t.Target = &btf.Void{}
	case *btf.Array:
		cutPointers(t.Type)
	default:
		for _, member := range members(t) {
			cutPointers(member.Type)
		}
	}
}
