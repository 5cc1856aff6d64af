package maps

// An entry at the prompt may come to depend on stacks that earlier ones have stored with
// provisional identities. Those are then replaced in the kernel, while programs go on using the map.
// So a row that a program may be changing is never written. It is added to, by a program.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
)

const wordSize = 8

// Finalise replaces the provisional identities in some maps, once programs have stopped making them.
// It returns a map that still has some, or nil.
func (s *Set) Finalise(layouts []*plan.Map) (failed *plan.Map, err error) {
	// Values come first, since programs make keys of them. One may be on its way to another row as a round passes.
	const rounds = 8
	for range rounds {
		failed = nil
		for _, inValues := range []bool{true, false} {
			if err := s.kernel.Wait(); err != nil {
				return nil, err
			}
			for _, layout := range layouts {
				var found, left int
				err := s.With(layout, func(m *Map) (err error) {
					found, left, err = m.finalise(inValues)
					return err
				})
				if err != nil || left > 0 {
					return layout, err
				} else if found > 0 {
					failed = layout
				}
			}
		}
		if failed == nil {
			break
		}
	}
	return failed, nil
}

// finalise gives the stacks in the map's values, or else in its keys, their final identities. It returns how
// many rows had a provisional one, and how many of those still do. No program may be making new ones.
func (m *Map) finalise(inValues bool) (found, left int, err error) {
	symbolics := m.symbolics
	if inValues {
		symbolics = values.Symbolics(m.Value)
	}
	adders := adders{}
	defer adders.close()
	for _, store := range m.stores {
		var rows []entry
		err := m.eachIn(store, func(e *entry) {
			if !inValues && hasProvisional(symbolics, e.key) || inValues && !e.isKeyRow() && hasProvisional(symbolics, e.copies) {
				rows = append(rows, entry{kernelKey: bytes.Clone(e.kernelKey), key: bytes.Clone(e.key), tag: e.tag, copies: bytes.Clone(e.copies)})
			}
		})
		for i := 0; i < len(rows) && err == nil; i++ {
			done := false
			if inValues {
				done, err = m.finaliseValue(adders, store, symbolics, rows[i].kernelKey, rows[i].copies)
			} else {
				done, err = m.finaliseKey(adders, store, &rows[i])
			}
			if found++; !done {
				left++
			}
		}
		if err != nil {
			return found, left, err
		}
	}
	return found, left, nil
}

// isProvisional is false for a kernel symbol, whose address may look so.
func isProvisional(s values.Symbolic, data []byte) bool {
	return s.Type.Kind != types.KSym && stacks.IsProvisional(s.In(data).Word())
}

func hasProvisional(symbolics []values.Symbolic, data []byte) bool {
	return slices.ContainsFunc(symbolics, func(s values.Symbolic) bool { return isProvisional(s, data) })
}

func (m *Map) finaliseValue(adders adders, store *kernelMap, symbolics []values.Symbolic, key, value []byte) (done bool, err error) {
	for _, s := range symbolics {
		if old := s.In(value).Word(); isProvisional(s, value) {
			final, known := m.decoder.Stacks.Final(old)
			if !known {
				return false, nil
			}
			if err := adders.add(store, key, addition{uint64(s.Offset), old, ^uint64(0), final - old}); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// finaliseKey moves a row, which no program can find any more, to its final key.
func (m *Map) finaliseKey(adders adders, store *kernelMap, e *entry) (done bool, err error) {
	for _, s := range m.symbolics {
		if isProvisional(s, e.key) {
			final, known := m.decoder.Stacks.Final(s.In(e.key).Word())
			if !known {
				return false, nil
			}
			binary.NativeEndian.PutUint64(e.key[s.Offset:], final)
		}
	}
	finalKey, value := m.encode(e)
	into := m.stores[len(m.stores)-1]
	for _, other := range m.stores {
		if other.Lookup(finalKey, make([]byte, len(value))) == nil {
			into = other
		}
	}
	switch err := into.Update(finalKey, value, ebpf.UpdateNoExist); {
	case err == nil, errors.Is(err, ebpf.ErrKeyExist) && e.isKeyRow():
	case !errors.Is(err, ebpf.ErrKeyExist), m.Kind == plan.Min, m.Kind == plan.Max, m.Kind == plan.TimeSeries:
		return false, nil
	case m.Kind != plan.Plain: // The rows of that kind have all been given one constant.
		for offset := 0; offset < m.ValueSize; offset += wordSize {
			if err := adders.add(into, finalKey, addition{Offset: uint64(offset), Delta: binary.NativeEndian.Uint64(value[offset:])}); err != nil {
				return false, err
			}
		}
	}
	return true, store.delete(e.kernelKey)
}

// An addition changes one word of a row, if the bits of Mask there are as Expected.
type addition struct{ Offset, Expected, Mask, Delta uint64 }

// An adder is a program that makes additions to one kernel map. It takes their keys from an array.
type adder struct {
	program *ebpf.Program
	key     *ebpf.Map
}

type adders map[*kernelMap]*adder

func (all adders) add(store *kernelMap, key []byte, what addition) (err error) {
	a := all[store]
	if a == nil {
		a = new(adder)
		all[store] = a
		if a.key, err = ebpf.NewMap(&ebpf.MapSpec{Name: "sonde_key", Type: ebpf.Array, KeySize: 4, ValueSize: store.KeySize(), MaxEntries: 1}); err != nil {
			return err
		}
		if a.program, err = ebpf.NewProgram(a.spec(store)); err != nil {
			return err
		}
	}
	if err = a.key.Put(uint32(0), key); err == nil {
		_, err = a.program.Run(&ebpf.RunOptions{Context: what})
	}
	return err
}

func (a *adder) spec(store *kernelMap) *ebpf.ProgramSpec {
	const done, offset, expected, mask, delta = "done", 0, wordSize, 2 * wordSize, 3 * wordSize
	return &ebpf.ProgramSpec{Name: "sonde_add", Type: ebpf.RawTracepoint, License: "GPL", Instructions: asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1),
		asm.LoadMapPtr(asm.R1, store.FD()),
		asm.LoadMapValue(asm.R2, a.key.FD(), 0),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, done),
		asm.LoadMem(asm.R1, asm.R6, offset, asm.DWord),
		asm.JGT.Imm(asm.R1, int32(store.ValueSize()-wordSize), done),
		asm.And.Imm(asm.R1, -wordSize),
		asm.Add.Reg(asm.R0, asm.R1),
		asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord),
		asm.LoadMem(asm.R2, asm.R6, mask, asm.DWord),
		asm.And.Reg(asm.R1, asm.R2),
		asm.LoadMem(asm.R2, asm.R6, expected, asm.DWord),
		asm.JNE.Reg(asm.R1, asm.R2, done),
		asm.LoadMem(asm.R1, asm.R6, delta, asm.DWord),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSymbol(done),
		asm.Return(),
	}}
}

func (all adders) close() {
	for _, a := range all {
		a.program.Close()
		a.key.Close()
	}
}
