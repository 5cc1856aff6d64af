// Package loader links generated instructions with the C library and loads them.
//
// Instructions refer to library functions and to maps by name. Only the functions that
// a program reaches are linked and verified. A map is created when it is first used and
// then kept, so the programs of later units share it.
package loader

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// A Loader owns the maps of one run. It is safe for concurrent use.
type Loader struct {
	// Options applies to every program loaded after it is set.
	Options ebpf.ProgramOptions

	mu        sync.Mutex
	functions Functions
	declared  map[string]*ebpf.MapSpec
	created   map[string]*ebpf.Map

	tailCalls tailCalls
}

// Functions has bodies by their names. Each starts with that symbol.
type Functions map[string]asm.Instructions

// New returns a loader with no functions and no maps.
func New() *Loader {
	return &Loader{
		functions: Functions{},
		declared:  map[string]*ebpf.MapSpec{},
		created:   map[string]*ebpf.Map{},
		tailCalls: tailCalls{entries: map[string]map[uint32]asm.Instructions{}, arrays: map[arrayKey]*programArray{}},
	}
}

// sharedScratchSlots is SCRATCH_SHARED_SLOTS of scratch.h.
const sharedScratchSlots = 64

// ScratchSlots returns the number of entries that a pool of scratch.h needs.
func ScratchSlots() (uint32, error) {
	cpus, err := ebpf.PossibleCPU()
	return uint32(sharedScratchSlots + cpus), err
}

// Declare makes a map known by spec.Name without creating it. It replaces an earlier
// declaration, such as a library's, but has no effect on a map that already exists.
func (l *Loader) Declare(spec *ebpf.MapSpec) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.declared[spec.Name] = spec
}

// Map returns the named map, which it creates if need be. The loader closes it.
func (l *Loader) Map(name string) (*ebpf.Map, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.create(name)
}

// Existing returns the named map, or nil if nothing has used it yet.
func (l *Loader) Existing(name string) *ebpf.Map {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.created[name]
}

func (l *Loader) create(name string) (*ebpf.Map, error) {
	if m := l.created[name]; m != nil {
		return m, nil
	}
	spec := l.declared[name]
	if spec == nil {
		return nil, fmt.Errorf("map %s is not declared", name)
	}
	m, err := ebpf.NewMap(spec)
	if err != nil {
		return nil, fmt.Errorf("create map %s: %w", name, err)
	}
	l.created[name] = m
	return m, nil
}

// Drop forgets the named map. Programs that use it keep it alive until they are closed.
func (l *Loader) Drop(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.created[name]
	delete(l.created, name)
	delete(l.declared, name)
	return m.Close()
}

// Link returns the instructions followed by the library functions that they reach.
func (l *Loader) Link(main asm.Instructions) (asm.Instructions, error) {
	linked, err := l.link(main, nil)
	if err != nil {
		return nil, err
	}
	return l.avoidTailCalls(main, linked)
}

// Load links a program and loads it. The caller closes it. If the verifier refuses the
// program, the error is a *Refusal.
func (l *Loader) Load(spec *ebpf.ProgramSpec) (*ebpf.Program, error) {
	return l.load(spec, onTaskStack(spec.Type, spec.Instructions))
}

func (l *Loader) load(spec *ebpf.ProgramSpec, main asm.Instructions) (*ebpf.Program, error) {
	linked := *spec
	var err error
	if linked.Instructions, err = l.bind(spec, main); err != nil {
		return nil, fmt.Errorf("link %s: %w", spec.Name, err)
	}
	program, err := NewProgram(&linked, l.Options)
	if errors.Is(err, unix.E2BIG) && countMaps(linked.Instructions) > MaxMaps {
		return nil, fmt.Errorf("it needs %d kernel maps, with sonde's own, and the kernel allows %d: split it in two", countMaps(linked.Instructions), MaxMaps)
	}
	if refusal := asRefusal(err, linked.Instructions, len(main)); refusal != nil {
		return nil, refusal
	}
	return program, err
}

// MaxMaps is the kernel's MAX_USED_MAPS.
const MaxMaps = 64

func countMaps(program asm.Instructions) int {
	used := map[any]bool{}
	for i := range program {
		if m := program[i].Map(); m != nil {
			used[m] = true
		} else if program[i].IsLoadFromMap() {
			used[program[i].Reference()] = true
		}
	}
	return len(used)
}

// bind links the instructions and gives them their maps.
func (l *Loader) bind(spec *ebpf.ProgramSpec, main asm.Instructions) (asm.Instructions, error) {
	linked, err := l.Link(main)
	if err != nil {
		return nil, err
	}
	for i := range linked {
		ins := &linked[i]
		if !ins.IsLoadFromMap() || ins.Reference() == "" || ins.Map() != nil {
			continue
		}
		m, err := l.mapFor(spec, ins.Reference())
		if err != nil {
			return nil, err
		}
		if err := ins.AssociateMap(m); err != nil {
			return nil, err
		}
	}
	return linked, nil
}

func (l *Loader) mapFor(program *ebpf.ProgramSpec, name string) (*ebpf.Map, error) {
	l.mu.Lock()
	spec := l.declared[name]
	l.mu.Unlock()
	if spec != nil && spec.Type == ebpf.ProgramArray {
		return l.programArray(spec, program)
	}
	return l.Map(name)
}

// Close closes every map.
func (l *Loader) Close() error {
	errs := []error{l.tailCalls.close()}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.created {
		errs = append(errs, m.Close())
	}
	clear(l.created)
	return errors.Join(errs...)
}

// AddLibrary makes the maps of a compiled C file known, and every function that one of
// its programs calls. Set the file's variables first. A function or map that is already
// known is kept, so each file needs its own name for a data section (.rodata.NAME).
func (l *Loader) AddLibrary(library *ebpf.CollectionSpec) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, variable := range library.Variables {
		if section := library.Maps[variable.SectionName]; len(section.Contents) > 0 {
			copy(section.Contents[0].Value.([]byte)[variable.Offset:], variable.Value)
		}
	}
	for name, spec := range library.Maps {
		if l.declared[name] == nil {
			l.declared[name] = spec
		}
	}
	for _, program := range library.Programs {
		for name, body := range splitFunctions(program.Instructions) {
			if l.functions[name] == nil {
				l.functions[name] = slices.Clip(body)
			}
		}
	}
}

// Replace gives library functions other bodies, for the programs that are loaded from now on.
func (l *Loader) Replace(functions Functions) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.Copy(l.functions, functions)
}
