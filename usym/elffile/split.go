package elffile

import (
	"os"
	"path"
	"slices"
)

// SplitDebugFile opens a .dwo file of f's, or returns nil. name is as the compiler recorded it, and
// folder is where the compiler ran. The program may have been moved since, with or without its folders.
func (f *File) SplitDebugFile(search DebugSearch, folder, name string, accept func(*File) bool) *File {
	recorded := name
	if !path.IsAbs(name) {
		recorded = path.Join(folder, name)
	}
	var paths []string
	if path.IsAbs(recorded) {
		paths = append(paths, recorded)
	}
	relative := slices.Compact([]string{recorded, name, path.Base(name)})
	for _, own := range f.paths() {
		for _, rest := range relative {
			paths = append(paths, path.Join(path.Dir(own), rest))
		}
	}
	return search.open(f, relative, paths, accept)
}

// DebugPackage opens the .dwp file into which f's .dwo files were gathered, or returns nil.
func (f *File) DebugPackage(search DebugSearch, accept func(*File) bool) *File {
	var relative, paths []string
	for _, own := range f.paths() {
		relative, paths = append(relative, own+".dwp", path.Base(own)+".dwp"), append(paths, own+".dwp")
	}
	return search.open(f, relative, paths, accept)
}

// paths returns the file's path, and where it really is if that differs.
func (f *File) paths() []string {
	if f.open != nil {
		if actual, err := os.Readlink(f.KernelPath()); err == nil && actual != f.Path {
			return []string{f.Path, actual}
		}
	}
	return []string{f.Path}
}

// Sections returns each section with a name. A file that no linker has made can have several.
func (f *File) Sections(name string) (all []*Section) {
	for i, s := range f.sections {
		if s.Name == name || s.Name == ".z"+name[1:] {
			if section := f.sectionAt(i); section != nil {
				all = append(all, section)
			}
		}
	}
	return all
}

// Reopened reports whether other is this file opened again, and unchanged. f may be closed.
func (f *File) Reopened(other *File) bool {
	return f.Path == other.Path && f.size == other.size && f.info != nil && other.info != nil && f.info.ModTime().Equal(other.info.ModTime())
}
