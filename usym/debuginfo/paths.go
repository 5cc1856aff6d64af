package debuginfo

import (
	"debug/dwarf"
	"strings"
)

// maxPathBytes bounds a path, which would otherwise grow with the square of a file's size.
const maxPathBytes = 4096

// Path returns the name of a type, a function or a static variable after those of the namespaces, classes
// and functions around its declaration, as in shop::Cart::total. A namespace without a name is left out.
func (e *Entry) Path() string {
	declared := e.Origin(dwarf.AttrName)
	if whole := declared.Follow(dwarf.AttrSpecification); whole != nil {
		declared = whole
	}
	return declared.unit.allPaths()[declared.position] + e.Name()
}

func (u *unit) allPaths() map[uint64]string {
	if u.paths != nil {
		return u.paths
	}
	u.paths = map[uint64]string{}
	// inside[i] is the path of the entries at depth i+1.
	inside := []string{""}
	for e := range u.root.descendants() {
		inside = inside[:min(e.depth, len(inside))]
		path := inside[len(inside)-1]
		switch e.Tag {
		case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagSubprogram, dwarf.TagVariable, dwarf.TagMember:
			if path != "" && (e.Tag != dwarf.TagMember || e.Has(dwarf.AttrDeclaration)) {
				u.paths[e.position] = path
			}
		}
		switch e.Tag {
		case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagSubprogram:
			if name := e.Text(dwarf.AttrName); name != "" && len(path)+len(name) < maxPathBytes {
				path += name + "::"
			}
		}
		inside = append(inside, path)
	}
	const perPath = 64
	u.data.unitBytes += perPath * len(u.paths)
	return u.paths
}

// LastName returns what follows the last separator of a path, in C++, Rust or Go.
func LastName(path string) string { return path[strings.LastIndexAny(path, ":.")+1:] }
