package loader

// A tail call can only reach a program of the caller's own kind. So a program array that has been
// declared is made once for each kind of program that uses it, and its entries are loaded for each.

import (
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sync/errgroup"
)

// A programKind is what the kernel compares between the two ends of a tail call.
type programKind struct {
	programType ebpf.ProgramType
	attachType  ebpf.AttachType
	attachTo    string
	// traced is the program that attachTo is a function of, if any.
	traced ebpf.ProgramID
	flags  uint32
}

type arrayKey struct {
	name string
	programKind
}

// A programArray is the copy for one kind.
type programArray struct {
	*ebpf.Map
	// shape has no instructions.
	shape ebpf.ProgramSpec
}

type tailCalls struct {
	mu      sync.Mutex
	entries map[string]map[uint32]asm.Instructions
	arrays  map[arrayKey]*programArray
	missing bool
	without iter.Seq2[Functions, error]
}

// WithoutTailCalls says what replaces the library's functions in a program that may not make their tail calls,
// which unless kernelHasThem is every program. It gets the first of the choices that leaves it within the kernel's limits.
func (l *Loader) WithoutTailCalls(kernelHasThem bool, choices iter.Seq2[Functions, error]) {
	l.tailCalls.mu.Lock()
	defer l.tailCalls.mu.Unlock()
	l.tailCalls.missing, l.tailCalls.without = !kernelHasThem, choices
}

// avoidTailCalls links a program again if the library has given it some that it may not make. One that overrides a result may have no program array.
func (l *Loader) avoidTailCalls(main, linked asm.Instructions) (asm.Instructions, error) {
	if !callsHelper(linked[len(main):], asm.FnTailCall) {
		return linked, nil
	}
	l.tailCalls.mu.Lock()
	missing, choices := l.tailCalls.missing, l.tailCalls.without
	l.tailCalls.mu.Unlock()
	if choices == nil || !missing && !callsHelper(linked, asm.FnOverrideReturn) {
		return linked, nil
	}
	for replacements, err := range choices {
		if err == nil {
			linked, err = l.link(main, replacements)
		}
		if err != nil || fits(linked) {
			return linked, err
		}
	}
	return linked, nil
}

// maxFunctions is the kernel's BPF_MAX_SUBPROGS.
const maxFunctions = 256

func fits(linked asm.Instructions) bool {
	functions := 0
	for range splitFunctions(linked) {
		functions++
	}
	return functions <= maxFunctions && countMaps(linked) <= MaxMaps
}

// AddTailCall puts a program in a declared program array, for the programs that are loaded and those to come.
func (l *Loader) AddTailCall(array string, index uint32, main asm.Instructions) error {
	t := &l.tailCalls
	t.mu.Lock()
	defer t.mu.Unlock()
	// Programs may be running that need it, so the kinds are verified side by side.
	var loads errgroup.Group
	loads.SetLimit(runtime.GOMAXPROCS(0))
	for key, made := range t.arrays {
		if key.name == array {
			loads.Go(func() error { return l.loadInto(made, index, main) })
		}
	}
	if err := loads.Wait(); err != nil {
		return err
	}
	if t.entries[array] == nil {
		t.entries[array] = map[uint32]asm.Instructions{}
	}
	t.entries[array][index] = main
	return nil
}

// programArray returns the copy of an array that suits a program.
func (l *Loader) programArray(spec *ebpf.MapSpec, user *ebpf.ProgramSpec) (*ebpf.Map, error) {
	key := arrayKey{spec.Name, programKind{user.Type, user.AttachType, user.AttachTo, 0, user.Flags}}
	if user.AttachTarget != nil {
		info, err := user.AttachTarget.Info()
		if err != nil {
			return nil, err
		}
		key.traced, _ = info.ID()
	}
	t := &l.tailCalls
	t.mu.Lock()
	defer t.mu.Unlock()
	if made := t.arrays[key]; made != nil {
		return made.Map, nil
	}
	made := &programArray{shape: ebpf.ProgramSpec{
		Name: spec.Name, License: "GPL", Type: user.Type, AttachType: user.AttachType, AttachTo: user.AttachTo, Flags: user.Flags,
	}}
	var err error
	if made.shape.AttachTarget, err = user.AttachTarget.Clone(); err == nil {
		made.Map, err = ebpf.NewMap(spec)
	}
	for index, main := range t.entries[spec.Name] {
		if err == nil {
			err = l.loadInto(made, index, main)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("fill %s: %w", spec.Name, err), made.close())
	}
	t.arrays[key] = made
	return made.Map, nil
}

func (l *Loader) loadInto(array *programArray, index uint32, main asm.Instructions) error {
	// Callers that interrupt each other share the program, so it cannot have a stack for each CPU.
	program, err := l.load(&array.shape, withoutPrivateStack(main))
	if err != nil {
		return err
	}
	defer program.Close()
	return array.Put(index, program)
}

func callsHelper(program asm.Instructions, helper asm.BuiltinFunc) bool {
	return slices.ContainsFunc(program, func(i asm.Instruction) bool { return isHelper(&i, helper) })
}

func isHelper(instruction *asm.Instruction, helper asm.BuiltinFunc) bool {
	return instruction.IsBuiltinCall() && instruction.Constant == int64(helper)
}

func (a *programArray) close() error { return errors.Join(a.Close(), a.shape.AttachTarget.Close()) }

func (t *tailCalls) close() (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, array := range t.arrays {
		err = errors.Join(err, array.close())
	}
	clear(t.arrays)
	clear(t.entries)
	return err
}
