// Package lower turns checked probes into intermediate form.
//
// A scalar is an ir.Value, always extended to 64 bits by its type's sign. Any other value
// lies in memory, and is written straight to where it is needed: see writer. Each intrinsic
// has one entry in the tables of intrinsics.go.
package lower

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unicode"

	"github.com/cilium/ebpf"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/codegen/internal/flow"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
)

// Host is what generated code depends on, besides the script.
type Host struct {
	Has          func(features.Feature) bool
	Types        *ktypes.Kernel
	KernelSymbol func(name string) (uint64, error)
	ChildPID     int
	PIDNamespace bool
	WarnAll      bool
	Secret       maphash.Seed
	// Start is the boot clock when the run began, and the offsets turn that clock into others.
	Start, TAIOffset, WallOffset int64
}

// A Unit gathers what the programs of one unit share.
type Unit struct {
	Host *Host
	Plan *plan.Unit
	// Name starts the names of the unit's kernel maps.
	Name                  string
	State                 layout.State
	Maps                  map[*checked.Map]*layout.Map
	Demands               map[flow.Stack]*Demand
	MaxStrlen, MaxMapKeys int
	FirstEvent            uint32

	entryValues map[*checked.Probe]*entryValues
}

// Checkpoint returns a function that undoes whatever is lowered from now on.
func (u *Unit) Checkpoint() (rollBack func()) {
	state, saved := u.State, *u.Plan
	return func() { u.State, *u.Plan = state, saved }
}

func address(word plan.Word) ir.Value {
	return ir.Value{Kind: ir.MapValue, Name: word.Map, N: int64(word.Offset)}
}

func kernelMap(name string) ir.Value { return ir.Value{Kind: ir.Map, Name: name} }

// Zero returns the address of a word that is always zero.
func (u *Unit) Zero() ir.Value { return address(u.State.Zeros()) }

// newLoss returns the address of a new counter. Those of consecutive calls are adjacent.
func (u *Unit) newLoss(cause plan.Cause, span diag.Span, m *plan.Map) ir.Value {
	loss := &plan.Loss{Count: u.State.NewWord(), Cause: cause, Span: span, Map: m}
	u.Plan.Losses = append(u.Plan.Losses, loss)
	return address(loss.Count)
}

// constantData returns the address of read-only data.
func (u *Unit) constantData(data []byte) ir.Value {
	index := slices.IndexFunc(u.Plan.Specs, func(spec *ebpf.MapSpec) bool {
		return len(spec.Contents) == 1 && bytes.Equal(spec.Contents[0].Value.([]byte), data)
	})
	if index < 0 {
		index = len(u.Plan.Specs)
		u.Plan.Specs = append(u.Plan.Specs, &ebpf.MapSpec{
			Name: fmt.Sprint(u.Name, "_data", index), Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(data)), MaxEntries: 1,
			Contents: []ebpf.MapKV{{Key: uint32(0), Value: data}},
		})
	}
	return ir.Value{Kind: ir.MapValue, Name: u.Plan.Specs[index].Name}
}

func (u *Unit) noteString(text string) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		u.Plan.Strings = append(u.Plan.Strings, text)
	}
}
