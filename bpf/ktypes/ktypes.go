// Package ktypes gives the types of the running kernel and its modules, from BTF.
// Nothing is read until a type is asked for.
package ktypes

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"
)

// Core is the module name that stands for the kernel itself.
const Core = "vmlinux"

// ErrNoTypes means that no source has BTF for this kernel.
var ErrNoTypes = errors.New("this kernel has no BTF (CONFIG_DEBUG_INFO_BTF); give a file with --btf-path")

// A Spec is the types of the kernel or of one module. A named struct or union that is reached
// from another type may lack its members: Kernel.Members has them.
type Spec interface {
	AnyTypesByName(name string) ([]btf.Type, error)
	TypeID(t btf.Type) (btf.TypeID, error)
	// All yields at least the structs, unions and enums.
	All() iter.Seq2[btf.Type, error]
}

// A Kernel holds the kernel's types. It is safe for concurrent use.
type Kernel struct {
	load      func() (source, error)
	published func() (*lazySpec, error)

	mu      sync.Mutex
	modules map[string]Spec
}

// New returns the running kernel's types. A path that is not empty names the file or
// BTFHub tree to take them from.
func New(path string) *Kernel {
	k := &Kernel{modules: map[string]Spec{}}
	k.published = sync.OnceValues(func() (*lazySpec, error) { return readLazily(filepath.Join(sysfsFolder, Core), nil) })
	k.load = sync.OnceValues(func() (source, error) { return k.find(path) })
	return k
}

// Spec returns the types of the kernel itself.
func (k *Kernel) Spec() (Spec, error) {
	found, err := k.load()
	return found.spec, err
}

// Origin says where the types come from.
func (k *Kernel) Origin() (string, error) {
	found, err := k.load()
	return found.origin, err
}

// Complete reports whether all the kernel's types are known. The embedded bundle has only
// those of sonde's own kernel code.
func (k *Kernel) Complete() bool {
	found, err := k.load()
	return err == nil && found.origin != bundleOrigin
}

// Modules lists the loaded modules that have types of their own, in order.
func Modules() []string {
	entries, _ := os.ReadDir(sysfsFolder) // No folder, no modules.
	var names []string
	for _, entry := range entries {
		if entry.Name() != Core {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Module returns the types of a module, or of Core. A look-up by name in a module's types
// does not see the kernel's.
func (k *Kernel) Module(name string) (Spec, error) {
	if name == Core {
		return k.Spec()
	}
	base, err := k.published()
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.modules[name] == nil {
		spec, err := readLazily(filepath.Join(sysfsFolder, filepath.Base(name)), base)
		if err != nil {
			return nil, fmt.Errorf("read the types of module %s: %w", name, err)
		}
		k.modules[name] = spec
	}
	return k.modules[name], nil
}

// Struct returns the kernel's struct of that name. Of several, it returns the first.
func (k *Kernel) Struct(name string) (*btf.Struct, error) {
	spec, err := k.Spec()
	if err != nil {
		return nil, err
	}
	return First[*btf.Struct](spec, name)
}

// Offset returns the place in bytes of a member of a struct. The member may be a path
// through embedded structs, such as "thread.fsbase"; unnamed ones are looked through.
// For a struct or member that this kernel lacks, the error wraps btf.ErrNotFound.
func (k *Kernel) Offset(structName, member string) (uint32, error) {
	outer, err := k.Struct(structName)
	if err != nil {
		return 0, err
	}
	return k.offset(outer, member)
}

// First returns the first type of kind T that has the name.
func First[T btf.Type](spec Spec, name string) (T, error) {
	var none T
	candidates, err := spec.AnyTypesByName(name)
	if err != nil {
		return none, err
	}
	for _, candidate := range candidates {
		if found, ok := candidate.(T); ok {
			return found, nil
		}
	}
	return none, fmt.Errorf("type %s: %w", name, btf.ErrNotFound)
}

func (k *Kernel) offset(outer *btf.Struct, path string) (uint32, error) {
	at := btf.Member{Type: outer}
	for name := range strings.SplitSeq(path, ".") {
		var found bool
		if at, found = k.findMember(at, name); !found {
			return 0, fmt.Errorf("member %s of struct %s: %w", path, outer.Name, btf.ErrNotFound)
		}
	}
	return at.Offset.Bytes(), nil
}

// findMember returns the named member of outer, with outer's offset added to its own.
func (k *Kernel) findMember(outer btf.Member, name string) (btf.Member, bool) {
	for _, member := range k.Members(btf.UnderlyingType(outer.Type)) {
		member.Offset += outer.Offset
		if member.Name == name {
			return member, true
		}
		if member.Name == "" {
			if inner, found := k.findMember(member, name); found {
				return inner, true
			}
		}
	}
	return btf.Member{}, false
}

// Members returns those of a struct or union, and nil for any other type.
func (k *Kernel) Members(t btf.Type) []btf.Member {
	if published, err := k.published(); err == nil {
		published.fill(t)
	}
	return members(t)
}

func members(t btf.Type) []btf.Member {
	switch t := t.(type) {
	case *btf.Struct:
		return t.Members
	case *btf.Union:
		return t.Members
	}
	return nil
}
