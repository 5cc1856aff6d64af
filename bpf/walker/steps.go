package walker

// This file gives the kernel the steps of runtimes. c/runtime.h has what a step does, and c/steps.h how it is run.

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/loader"
)

// A Runtime is the number by which the kernel knows one: from 1, and below MaxRuntimes.
type Runtime uint8

// MaxRuntimes is MAX_RUNTIMES of c/shared.h.
const MaxRuntimes = 16

// A RuntimeSet has a bit for each Runtime.
type RuntimeSet = uint16

// In reports whether a set has the runtime.
func (r Runtime) In(set RuntimeSet) bool { return set>>r&1 != 0 }

// A Step is a runtime's code for the kernel.
type Step struct {
	// Object reads the compiled header. It is called only if the step is needed.
	Object func() (*ebpf.CollectionSpec, error)
	// OwnStacks has the step describe the stacks of every snapshot, whatever its program.
	OwnStacks bool
}

// read returns the object, with the arrays that have no size given one element for each slot.
func (s Step) read() (*ebpf.CollectionSpec, error) {
	object, err := s.Object()
	if err != nil {
		return nil, err
	}
	slots, err := loader.ScratchSlots()
	for _, spec := range object.Maps {
		if spec.Type == ebpf.Array && spec.MaxEntries == 0 {
			spec.MaxEntries = slots
		}
	}
	return object, err
}

// The names that c/runtime.h and c/steps.h give.
const (
	stepProgram, stepFunction = "keep_step", "step"
	runLinkedStep             = "run_linked_step"
	callLoadedStep            = "call_loaded_step"
	waitingSlot               = "sonde_waiting_slot"
)

// steps is the walker's state for them.
type steps struct {
	all       map[Runtime]Step
	tailCalls bool
	// added is addStep for each, done once.
	added [MaxRuntimes]func() (string, error)
	// wanted is the RuntimeSet of those that have been asked for. Any goroutine that loads a program reads it.
	wanted atomic.Uint32
}

// UseSteps comes before the first program that takes a user stack is loaded, and after UseTypes.
// Calls of it, of LoadStep and of AddRuntimeFile must not overlap.
func (w *Walker) UseSteps(all map[Runtime]Step, tailCalls bool) error {
	w.steps.all, w.steps.tailCalls = all, tailCalls
	var owners []Runtime
	var set RuntimeSet
	for _, runtime := range slices.Sorted(maps.Keys(all)) {
		w.steps.added[runtime] = sync.OnceValues(func() (string, error) { return w.addStep(runtime) })
		if all[runtime].OwnStacks {
			owners, set = append(owners, runtime), set|1<<runtime
		}
	}
	w.steps.wanted.Store(uint32(set))
	w.loader.WithoutTailCalls(tailCalls, w.linkWhatFits)
	dispatch, err := w.linkSteps(owners)
	if err != nil {
		return err
	}
	w.loader.Replace(loader.Functions{runLinkedStep: dispatch})
	return w.changeExchange(func(exchange *walkerExchange) { exchange.StackOwners = set })
}

// linkWhatFits offers a program that can make no tail call all the steps, and then one fewer each time.
// Those that the run has met are the last to go. A stack that needs one that has gone is marked.
func (w *Walker) linkWhatFits(yield func(loader.Functions, error) bool) {
	wanted := RuntimeSet(w.steps.wanted.Load())
	order := slices.Sorted(maps.Keys(w.steps.all))
	slices.SortStableFunc(order, func(a, b Runtime) int { return cmp.Compare(wanted>>b&1, wanted>>a&1) })
	noCall := asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(callLoadedStep), asm.Return()}
	for count := len(order); count >= 0; count-- {
		dispatch, err := w.linkSteps(order[:count])
		if !yield(loader.Functions{runLinkedStep: dispatch, callLoadedStep: noCall}, err) {
			return
		}
	}
}

// linkSteps returns a function that calls the steps of some runtimes directly.
func (w *Walker) linkSteps(runtimes []Runtime) (dispatch asm.Instructions, err error) {
	for _, runtime := range runtimes {
		function, err := w.steps.added[runtime]()
		if err != nil {
			return nil, err
		}
		const skipped = 3
		dispatch = append(dispatch,
			asm.Instruction{OpCode: asm.JNE.Op(asm.ImmSource), Dst: asm.R2, Constant: int64(runtime), Offset: skipped},
			asm.Call.Label(function), asm.Mov.Imm(asm.R0, 1), asm.Return())
	}
	dispatch = append(dispatch, asm.Mov.Imm(asm.R0, 0), asm.Return())
	dispatch[0] = loader.StartGlobal(dispatch[0], 2).WithSymbol(runLinkedStep)
	return dispatch, nil
}

// addStep gives a step's functions and maps to the loader, and returns the name of the first.
func (w *Walker) addStep(runtime Runtime) (function string, err error) {
	object, err := w.steps.all[runtime].read()
	if err != nil {
		return "", err
	}
	// Two runtimes may well give their functions the same names.
	prefix := fmt.Sprint("runtime", runtime, "_")
	code := object.Programs[stepProgram].Instructions
	for i, instruction := range code {
		if name := instruction.Symbol(); name != "" {
			code[i] = code[i].WithSymbol(prefix + name)
		}
		if instruction.IsFunctionReference() {
			code[i] = code[i].WithReference(prefix + instruction.Reference())
		}
	}
	w.loader.AddLibrary(object)
	return prefix + stepFunction, nil
}

// LoadStep has the kernel verify a step, unless it has. AddRuntimeFile does so too.
func (w *Walker) LoadStep(runtime Runtime) error {
	if runtime.In(RuntimeSet(w.steps.wanted.Load())) {
		return nil
	}
	if w.steps.added[runtime] == nil {
		return fmt.Errorf("runtime %d has no step", runtime)
	}
	function, err := w.steps.added[runtime]()
	if err == nil && w.steps.tailCalls {
		err = w.loader.AddTailCall(walkerMapSondeSteps, uint32(runtime), asm.Instructions{
			asm.Call.Label(waitingSlot), asm.Mov.Reg(asm.R1, asm.R0), asm.Call.Label(function), asm.Mov.Imm(asm.R0, 0), asm.Return(),
		})
	}
	if err == nil {
		w.steps.wanted.Or(1 << runtime)
	}
	return err
}

// StepsLoaded counts those that the run has asked for and got.
func (w *Walker) StepsLoaded() int { return bits.OnesCount32(w.steps.wanted.Load()) }

// A RuntimeFile is a program or a library that holds a runtime.
type RuntimeFile struct {
	Runtime Runtime
	// Compiles has the step asked for its list when a walk comes to generated code in the process.
	Compiles bool
	// Build is a structure of the step's, which runtime_build gives it.
	Build any
}

func (f RuntimeFile) encode() (walkerRuntimeFile, error) {
	value := walkerRuntimeFile{Runtime: uint64(f.Runtime)}
	_, err := binary.Encode(value.Build[:], binary.NativeEndian, f.Build)
	return value, err
}

// AddRuntimeFile tells the kernel of the file with a key.
func (w *Walker) AddRuntimeFile(key uint64, file RuntimeFile) error {
	value, err := file.encode()
	if err != nil {
		return err
	}
	if err := w.LoadStep(file.Runtime); err != nil {
		return fmt.Errorf("load the code that walks them: %w", err)
	}
	files, err := w.loader.Map(walkerMapSondeRuntimeFiles)
	if err == nil {
		err = files.Put(key, &value)
	}
	if err != nil {
		return err
	}
	return w.changeExchange(func(exchange *walkerExchange) {
		if exchange.Listers |= 1 << file.Runtime; file.Compiles {
			exchange.Compilers |= 1 << file.Runtime
		}
	})
}

// HintRuntime gives an address in a runtime's code, for the processes whose first stack starts at
// stackStart. The kernel needs it if that code is in a library that no walk has reached.
func (w *Walker) HintRuntime(runtime Runtime, stackStart, address uint64) error {
	hints, err := w.loader.Map(walkerMapSondeRuntimeHints)
	if err != nil {
		return err
	}
	return hints.Put(uint32((stackStart/16+uint64(runtime))%uint64(hints.MaxEntries())), address)
}

// ListCounts says how often an interpreter's step has listed frames, found none, and failed on the
// way, and how many of the kernel's stacks lack its frames.
type ListCounts struct{ Lists, Empty, Broken, Lacking uint64 }

// ListCounts returns an interpreter's.
func (w *Walker) ListCounts(runtime Runtime) (ListCounts, error) {
	counts := make([]uint64, walkerRuntimeCounterRUNTIME_COUNTERS)
	err := w.readCounters(int(NumCounters)+int(runtime)*len(counts), counts)
	return ListCounts{
		Lists: counts[walkerRuntimeCounterLISTS], Empty: counts[walkerRuntimeCounterEMPTY_LISTS],
		Broken: counts[walkerRuntimeCounterBROKEN_LISTS], Lacking: counts[walkerRuntimeCounterSTACKS_LACKING],
	}, err
}
