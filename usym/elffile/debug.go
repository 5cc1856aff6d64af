package elffile

import (
	"hash/crc32"
	"io"
	"path"
	"slices"
)

const systemDebugFolder = "/usr/lib/debug"

// DebugSearch says where to look for separate debug files. The zero value
// looks in the standard places of sonde's own view.
type DebugSearch struct {
	// View is the one that the file came from. Sonde's own is searched after it.
	View *View
	// Folders are further folders in sonde's own view, searched before its standard ones.
	Folders []string
}

// DebugFile opens the file that holds f's debug information, found by build id
// or by .gnu_debuglink, or returns nil. One from another build is never returned.
func (f *File) DebugFile(search DebugSearch) *File {
	id := f.BuildID()
	link, checksum := f.debugLink()
	var relative, absolute []string
	if id != "" {
		relative = append(relative, buildIDPath(id))
	}
	if link != "" {
		folder := path.Dir(f.Path)
		relative = append(relative, path.Join(folder, link), link)
		absolute = []string{path.Join(folder, link), path.Join(folder, ".debug", link)}
	}
	return search.open(relative, absolute, func(candidate *File) bool {
		if id != "" {
			// The link may name the stripped file itself.
			return candidate.BuildID() == id && candidate.size != f.size
		}
		sum := crc32.NewIEEE()
		_, err := io.Copy(sum, io.NewSectionReader(candidate, 0, int64(min(candidate.size, 8*MaxRead))))
		return err == nil && sum.Sum32() == checksum
	})
}

func buildIDPath(id string) string { return path.Join(".build-id", id[:2], id[2:]+".debug") }

// open returns the first acceptable file among paths that are relative to a
// debug folder, and paths that stand alone.
func (s DebugSearch) open(relative, absolute []string, accept func(*File) bool) *File {
	within := func(folders ...string) (paths []string) {
		for _, folder := range folders {
			for _, name := range relative {
				paths = append(paths, path.Join(folder, name))
			}
		}
		return paths
	}
	standard := slices.Concat(within(systemDebugFolder), absolute)
	if s.View != nil {
		if f := s.View.openFirst(standard, accept); f != nil {
			return f
		}
	}
	return (*View)(nil).openFirst(slices.Concat(within(s.Folders...), standard), accept)
}

func (v *View) openFirst(paths []string, accept func(*File) bool) *File {
	for _, name := range paths {
		if f, err := v.Open(name); err == nil {
			if accept(f) {
				return f
			}
			f.Close()
		}
	}
	return nil
}

// debugLink returns the name and CRC-32 that .gnu_debuglink records.
func (f *File) debugLink() (name string, checksum uint32) {
	s := f.Section(".gnu_debuglink")
	if s == nil || s.Size < 8 || s.Size > maxPath {
		return "", 0
	}
	data, err := f.Read(s.Offset, s.Size)
	if err != nil {
		return "", 0
	}
	return path.Base(string(cString(data, 0))), f.ByteOrder.Uint32(data[len(data)-4:])
}
