package dotnet

// From .NET 9, the runtime publishes its structures for debuggers as JSON. Its docs call that the contract descriptor.

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"sonde/usym/elffile"
)

const (
	descriptorSymbol = "DotNetRuntimeContractDescriptor"
	descriptorMagic  = "DNCCDAC\x00"
	// size is the name of the member that has a type's size.
	size = "!"

	wordSize = 8
)

// A descriptorHeader is followed by pointers to the JSON, and to the addresses that it refers to by their indexes.
type descriptorHeader struct {
	Magic        [8]byte
	_, TextBytes uint32
}

// A descriptor's values may each stand alone, or first in an array with the name of their type.
type descriptor struct {
	Types     map[string]map[string]any
	Globals   map[string]any
	Contracts map[string]any

	file      *elffile.File
	addresses uint64
	// err names the first thing that was looked up and is missing.
	err error
}

func readDescriptor(file *elffile.File) (*descriptor, error) {
	const textMember, addressesMember, mostBytes = 16, 32, 1 << 20
	exported, _ := file.Exported(descriptorSymbol) // Without it, the header is not found.
	at := exported[descriptorSymbol]
	var header descriptorHeader
	data, _ := file.ReadAddress(at, uint64(binary.Size(header)))
	if _, err := binary.Decode(data, binary.LittleEndian, &header); err != nil || string(header.Magic[:]) != descriptorMagic {
		return nil, errors.New("it has no contract descriptor")
	}
	text, err := file.ReadAddress(pointerAt(file, at+textMember), uint64(min(header.TextBytes, mostBytes)))
	d := &descriptor{file: file, addresses: pointerAt(file, at+addressesMember)}
	if err == nil {
		err = json.Unmarshal(text, d)
	}
	if err != nil {
		return nil, fmt.Errorf("its contract descriptor cannot be read: %w", err)
	}
	// These are the versions of the algorithms that the step follows.
	for contract, version := range map[string]float64{"ExecutionManager": 2, "RuntimeTypeSystem": 1, "Loader": 1} {
		if d.Contracts[contract] != version {
			return nil, fmt.Errorf("its contract %s is not of version %v", contract, version)
		}
	}
	return d, nil
}

// pointerAt returns 0 for one that is not in the file.
func pointerAt(file *elffile.File, address uint64) uint64 {
	return append(file.Pointers(address, 1), 0)[0]
}

func withoutType(value any) any {
	if pair, ok := value.([]any); ok && len(pair) == 2 {
		return pair[0]
	}
	return value
}

func (d *descriptor) require(found bool, name string) {
	if !found && d.err == nil {
		d.err = fmt.Errorf("its contract descriptor lacks %s", name)
	}
}

func (d *descriptor) member(structure, name string) uint16 {
	offset, found := withoutType(d.Types[structure][name]).(float64)
	d.require(found && offset == float64(uint16(offset)), structure+"."+name)
	return uint16(offset)
}

func (d *descriptor) number(name string) uint16 {
	text, _ := withoutType(d.Globals[name]).(string)
	number, err := strconv.ParseUint(text, 0, 16)
	d.require(err == nil, name)
	return uint16(number)
}

func (d *descriptor) variable(name string) (address uint64) {
	if list, _ := withoutType(d.Globals[name]).([]any); len(list) == 1 {
		if index, ok := list[0].(float64); ok {
			address = pointerAt(d.file, d.addresses+uint64(index)*wordSize)
		}
	}
	d.require(address != 0, name)
	return address
}
