// Package emulator runs a compiled BPF function in user space, with maps of its own.
//
// It is for sonde's own C, which the kernel's verifier accepts. An address is the number of a
// region, such as a frame or a map's value, and below that an offset. So a bad one is a panic
// of a bounds check, which Call turns into an error.
package emulator

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

const (
	regionShift = 32
	frameBytes  = 512
	// maxSteps is far more than the kernel would verify.
	maxSteps = 1 << 26
)

// A Machine keeps its maps from one call to the next. It is for one goroutine.
type Machine struct {
	// ReadUser reports whether it could fill the buffer from the traced process.
	ReadUser func(address uint64, buffer []byte) bool
	// Output takes what is sent to any ring buffer. The record holds only during the call.
	Output func(record []byte)

	// code has each instruction at the index that jumps use.
	code      []asm.Instruction
	functions map[string]int
	maps      []*emulatedMap
	byName    map[string]int
	// regions starts with one that null points into.
	regions [][]byte
	frames  []uint64
	steps   int
}

type emulatedMap struct {
	*ebpf.MapSpec
	// values has the address of each, by its key.
	values map[string]uint64
}

// New returns a machine for the functions of one program of an object.
func New(object *ebpf.CollectionSpec, program string) *Machine {
	m := &Machine{functions: map[string]int{}, byName: map[string]int{}, regions: [][]byte{nil}}
	for _, instruction := range object.Programs[program].Instructions {
		if name := instruction.Symbol(); name != "" {
			m.functions[name] = len(m.code)
		}
		if m.code = append(m.code, instruction); instruction.OpCode.IsDWordLoad() {
			m.code = append(m.code, asm.Instruction{})
		}
	}
	for name, spec := range object.Maps {
		m.byName[name], m.maps = len(m.maps), append(m.maps, &emulatedMap{spec, map[string]uint64{}})
		for _, entry := range spec.Contents {
			if data, isSection := entry.Value.([]byte); isSection {
				copy(m.Value(name, Index(0)), data)
			}
		}
	}
	return m
}

// Index returns the key of an array's element.
func Index(index uint32) []byte { return binary.NativeEndian.AppendUint32(nil, index) }

// Value returns the memory of a map's value, which it adds if need be.
func (m *Machine) Value(name string, key []byte) []byte {
	return m.regions[m.add(m.maps[m.byName[name]], key)>>regionShift]
}

func (m *Machine) add(in *emulatedMap, key []byte) uint64 {
	if in.values[string(key)] == 0 {
		in.values[string(key)] = m.newRegion(int(in.ValueSize))
	}
	return in.values[string(key)]
}

func (m *Machine) newRegion(size int) uint64 {
	m.regions = append(m.regions, make([]byte, size))
	return uint64(len(m.regions)-1) << regionShift
}

func (m *Machine) memory(address, size uint64) []byte {
	return m.regions[address>>regionShift][uint32(address):][:size]
}

// Call runs a function to its end.
func (m *Machine) Call(function string, arguments ...uint64) (result uint64, err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("emulating %s: %v", function, problem)
		}
	}()
	m.steps = 0
	return m.run(m.functions[function], 0, arguments), nil
}

func (m *Machine) run(at, depth int, arguments []uint64) uint64 {
	if depth == len(m.frames) {
		m.frames = append(m.frames, m.newRegion(frameBytes))
	}
	var r [asm.RFP + 1]uint64
	copy(r[asm.R1:], arguments)
	r[asm.RFP] = m.frames[depth] + frameBytes
	for ; ; at++ {
		if m.steps++; m.steps > maxSteps {
			panic(errors.New("it does not end"))
		}
		ins := &m.code[at]
		operand := uint64(ins.Constant)
		switch class := ins.OpCode.Class(); {
		case class == asm.LdClass:
			r[ins.Dst] = m.constant(ins)
			at++
		case class == asm.LdXClass:
			r[ins.Dst] = load(m.memory(r[ins.Src]+uint64(ins.Offset), uint64(ins.OpCode.Size().Sizeof())))
		case class.IsStore():
			place := m.memory(r[ins.Dst]+uint64(ins.Offset), uint64(ins.OpCode.Size().Sizeof()))
			if class == asm.StXClass {
				operand = r[ins.Src]
			}
			if ins.OpCode.Mode() == asm.AtomicMode { // The only one that Linux 5.10 has is an add.
				operand += load(place)
			}
			copy(place, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), operand))
		case ins.IsFunctionCall():
			r[asm.R0] = m.run(m.functions[ins.Reference()], depth+1, r[asm.R1:asm.R6])
		case ins.IsBuiltinCall():
			r[asm.R0] = m.helper(asm.BuiltinFunc(ins.Constant), r[asm.R1], r[asm.R2], r[asm.R3])
		case ins.OpCode.JumpOp() == asm.Exit:
			return r[asm.R0]
		default:
			if ins.OpCode.Source() == asm.RegSource {
				operand = r[ins.Src]
			}
			if class.IsALU() {
				r[ins.Dst] = compute(ins, r[ins.Dst], operand)
			} else if jumps(ins.OpCode, r[ins.Dst], operand) {
				at += int(ins.Offset)
			}
		}
	}
}

func load(place []byte) uint64 {
	var word [8]byte
	copy(word[:], place)
	return binary.LittleEndian.Uint64(word[:])
}

// constant gives a map its index for an address.
func (m *Machine) constant(ins *asm.Instruction) uint64 {
	switch index := m.byName[ins.Reference()]; ins.Src {
	case asm.PseudoMapFD:
		return uint64(index)
	case asm.PseudoMapValue:
		return m.add(m.maps[index], Index(0)) + uint64(ins.Constant)>>32
	}
	return uint64(ins.Constant)
}

const failed = ^uint64(0)

func (m *Machine) helper(function asm.BuiltinFunc, first, second, third uint64) uint64 {
	switch function {
	case asm.FnMapLookupElem:
		in := m.maps[first]
		key := m.memory(second, uint64(in.KeySize))
		if isArray := in.Type == ebpf.Array || in.Type == ebpf.PerCPUArray; isArray && binary.NativeEndian.Uint32(key) < in.MaxEntries {
			return m.add(in, key)
		}
		return in.values[string(key)]
	case asm.FnMapUpdateElem:
		in := m.maps[first]
		size := uint64(in.ValueSize)
		copy(m.memory(m.add(in, m.memory(second, uint64(in.KeySize))), size), m.memory(third, size))
	case asm.FnProbeReadKernel:
		copy(m.memory(first, uint64(uint32(second))), m.memory(third, uint64(uint32(second))))
	case asm.FnProbeReadUser:
		if to := m.memory(first, uint64(uint32(second))); !m.ReadUser(third, to) {
			clear(to)
			return failed
		}
	case asm.FnProbeReadUserStr:
		return m.readString(m.memory(first, uint64(uint32(second))), third)
	case asm.FnRingbufOutput:
		m.Output(m.memory(second, third))
	default:
		panic(fmt.Errorf("%v is not emulated", function))
	}
	return 0
}

func (m *Machine) readString(to []byte, address uint64) (size uint64) {
	for i := range to {
		if !m.ReadUser(address+uint64(i), to[i:i+1]) {
			clear(to)
			return failed
		}
		if to[i] == 0 || i == len(to)-1 {
			to[i] = 0
			return uint64(i + 1)
		}
	}
	return 0
}
