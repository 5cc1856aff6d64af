package elffile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"sonde/usym/arch"
)

const maxLoaderCache = 16 << 20

// OpenLibrary opens a shared library by soname ("libc.so.6") or short name
// ("libc", "c"). It looks in folders, then the loader's cache, then the
// standard folders. The error is fs.ErrNotExist if there is no such library.
func (v *View) OpenLibrary(name string, folders ...string) (*File, error) {
	copies := v.OpenCopies(name, folders...)
	if copies == nil {
		return nil, fmt.Errorf("library %s: %w", name, fs.ErrNotExist)
	}
	for _, other := range copies[:len(copies)-1] {
		other.Close()
	}
	return copies[len(copies)-1], nil
}

// OpenCopies is OpenLibrary, after the builds for newer processors that the loader may prefer.
func (v *View) OpenCopies(name string, folders ...string) []*File {
	return v.openLibrary(name, folders, v.cachedLibraries())
}

const hwcaps = "glibc-hwcaps"

func (v *View) openLibrary(name string, folders, cached []string) (copies []*File) {
	var candidates []string
	addFolders := func(folders []string, names ...string) {
		for _, folder := range folders {
			for _, name := range names {
				for _, level := range arch.Host.HwcapsFolders {
					candidates = append(candidates, path.Join(folder, hwcaps, level, name))
				}
				candidates = append(candidates, path.Join(folder, name))
			}
		}
	}
	if strings.Contains(name, "/") {
		candidates = []string{name}
	} else {
		addFolders(folders, name)
		for _, library := range cached {
			if IsLibrary(library, name) {
				candidates = append(candidates, library)
			}
		}
		addFolders(arch.Host.LibraryFolders, name, name+".so")
	}
	for _, candidate := range candidates {
		f, err := v.Open(candidate)
		switch {
		case err != nil:
		case f.Machine != arch.Host.Machine:
			f.Close()
		case strings.Contains(candidate, hwcaps+"/"):
			copies = append(copies, f)
		default:
			return append(copies, f)
		}
	}
	return copies
}

// GoesBy reports whether the file is a library with this soname or short name, whatever links led to it.
func (f *File) GoesBy(name string) bool {
	return IsLibrary(f.Path, name) || f.Soname() != "" && IsLibrary(f.Soname(), name) || f.isMusl() && IsLibrary("libc.so", name)
}

// IsLibrary reports whether the file at a path, such as one that a process has
// mapped, goes by a soname or short name.
func IsLibrary(file, name string) bool {
	base := path.Base(file)
	if base == name {
		return true
	}
	rest, ok := strings.CutPrefix(strings.TrimPrefix(base, "lib"), strings.TrimPrefix(name, "lib"))
	if !ok {
		return false
	}
	if strings.Contains(name, ".so") {
		return strings.HasPrefix(rest, ".")
	}
	// The version follows the suffix (libc.so.6) or precedes it (libc-2.31.so).
	if version, dashed := strings.CutPrefix(rest, "-"); dashed {
		return strings.TrimLeft(version, "0123456789.") == "so"
	}
	return rest == ".so" || strings.HasPrefix(rest, ".so.")
}

func (v *View) cachedLibraries() []string { return parseLoaderCache(v.loaderFile("/etc/ld.so.cache")) }

func (v *View) loaderFile(path string) []byte {
	file, err := v.OpenRegular(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, 0, maxLoaderCache))
	return data
}

// parseLoaderCache lists the paths in glibc's ld.so.cache. Before glibc 2.32
// a table in an older format precedes the one that is read here.
func parseLoaderCache(data []byte) []string {
	const (
		magic                 = "glibc-ld.so.cache1.1"
		headerSize, entrySize = 48, 24
		pathField             = 8
	)
	start := bytes.Index(data, []byte(magic))
	if start < 0 || len(data)-start < headerSize {
		return nil
	}
	data = data[start:]
	count := min(int(binary.NativeEndian.Uint32(data[len(magic):])), (len(data)-headerSize)/entrySize)
	text := string(data)
	paths := make([]string, 0, count)
	for i := range count {
		at := min(int(binary.NativeEndian.Uint32(data[headerSize+i*entrySize+pathField:])), len(text))
		if library, _, ok := strings.Cut(text[at:min(at+maxPath, len(text))], "\x00"); ok {
			paths = append(paths, library)
		}
	}
	return paths
}
