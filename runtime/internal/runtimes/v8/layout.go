package v8

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"sonde/usym/elffile"
)

// constantPrefix starts the symbols by which V8 describes its objects to debuggers.
const constantPrefix = "v8dbg_"

const wordBytes = 8

// A release has what those symbols leave out, from V8's source. Zero leaves a member to its symbol, or says that there is none.
type release struct {
	major, minor int32

	fastFP, fastPC                             uint16 // in the isolate
	scopeFlags, scopeStart                     uint8
	bytecodePositions                          uint8
	streamCode                                 uint8
	codeData, codeTable                        uint8
	codeFlags, codeSize                        uint8
	deoptLiterals, deoptShared, deoptInlinings uint8

	// For Maglev: where its table of safepoints has their number, and how many operands each opcode of a translation has.
	safepointCount int
	operands       string
}

const operandsFrom13 = "643321343331003311101111111111111111101111121"

// releases are those in Node.js 18, 20, 22, 24 and 26.
var releases = [...]release{
	{
		major: 10, minor: 2, fastFP: 256, fastPC: 264, scopeFlags: 12, bytecodePositions: 32, codeData: 16, codeTable: 24,
		deoptLiterals: 2, deoptShared: 6, deoptInlinings: 7,
	},
	{
		major: 11, minor: 3, fastFP: 232, fastPC: 240, scopeFlags: 12, bytecodePositions: 32, streamCode: 8, codeData: 16, codeTable: 24,
		codeFlags: 48, codeSize: 56,
	},
	{
		major: 12, minor: 4, fastFP: 240, fastPC: 248, scopeFlags: 12, bytecodePositions: 24, streamCode: 8, codeData: 8, codeTable: 16,
		operands: "5333213432103311111111111111111101111121",
	},
	{
		major: 13, minor: 6, fastFP: 296, fastPC: 288, scopeFlags: 8, scopeStart: 32, bytecodePositions: 24, streamCode: 8, codeData: 8, codeTable: 16,
		safepointCount: 4, operands: operandsFrom13,
	},
	{
		major: 14, minor: 6, fastFP: 304, fastPC: 296, scopeFlags: 8, scopeStart: 32, bytecodePositions: 24, streamCode: 8, codeData: 8, codeTable: 16,
		safepointCount: 4, operands: operandsFrom13,
	},
}

// releaseOf returns an empty one for a version that is not known.
func releaseOf(major uint8) release {
	for _, r := range releases {
		if r.major == int32(major) {
			return r
		}
	}
	return release{}
}

// constants reads the values of exported symbols, and keeps the first failure.
type constants struct {
	file    *elffile.File
	symbols map[string]uint64
	err     error
}

func (c *constants) at(address uint64) int32 {
	// A constant of zero may have no bytes in the file.
	if data, _ := c.file.ReadAddress(address, 4); len(data) == 4 {
		return int32(binary.LittleEndian.Uint32(data))
	}
	return 0
}

// find returns the first of some constants that the file has, or 0. A name that ends with "__" is followed by a type.
func (c *constants) find(names ...string) int32 {
	for _, name := range names {
		if address, ok := c.symbols[constantPrefix+name]; ok {
			return c.at(address)
		}
		for symbol, address := range c.symbols {
			if strings.HasSuffix(name, "__") && strings.HasPrefix(symbol[len(constantPrefix):], name) {
				return c.at(address)
			}
		}
	}
	return 0
}

func (c *constants) need(limit int32, names []string) int32 {
	value := c.find(names...)
	if (value <= 0 || value > limit) && c.err == nil {
		c.err = fmt.Errorf("it has no usable %s%s", constantPrefix, names[0])
	}
	return value
}

// small returns an offset or an index.
func (c *constants) small(names ...string) uint8 { return uint8(c.need(192, names)) }

// unless is small for a constant that a release may have in its table.
func (c *constants) unless(known uint8, names ...string) uint8 {
	if known != 0 {
		return known
	}
	return c.small(names...)
}

func (c *constants) objectType(names ...string) uint16 { return uint16(c.need(1<<15, names)) }

func (c *constants) release() (release, error) {
	const prefix = "_ZN2v88internal7Version6"
	version, _ := c.file.Exported(prefix)
	major, minor := c.at(version[prefix+"major_E"]), c.at(version[prefix+"minor_E"])
	if len(version) == 0 {
		return release{}, errors.New("it does not export its version of V8")
	}
	if r := releaseOf(uint8(major)); major > 0 && r.major == major && r.minor == minor {
		return r, nil
	}
	return release{}, fmt.Errorf("it has V8 %d.%d, and sonde knows those of Node.js 18, 20, 22, 24 and 26", major, minor)
}

// findLayout needs only the exported symbols, which stripping leaves.
func findLayout(file *elffile.File, symbols map[string]uint64) (stepBuild, error) {
	c := &constants{file: file, symbols: symbols}
	r, err := c.release()
	if err != nil {
		return stepBuild{}, err
	}
	if c.find("TaggedSize") != wordBytes {
		return stepBuild{}, errors.New("it compresses pointers")
	}
	build := objectLayout(c, r)
	if c.err != nil {
		return build, c.err
	}
	if err := findBuiltins(file, &build); err != nil {
		return build, err
	}
	return build, findIsolateSlots(file, &build)
}

func objectLayout(c *constants, r release) stepBuild {
	// The types of functions are few, and until Node.js 22 only the first has a symbol.
	const functionTypes = 17
	marker := func(frame string) uint8 { return uint8(c.find("frametype_"+frame+"Frame") << 1) }
	firstFunction := c.objectType("FirstJSFunctionType", "type_JSFunction__")
	return stepBuild{
		IsolateFastFp: r.fastFP, IsolateFastPc: r.fastPC, Major: uint8(r.major), HasMaglev: r.operands != "",

		FirstFunctionType: firstFunction, LastFunctionType: firstFunction + functionTypes - 1,
		SharedType: c.objectType("type_SharedFunctionInfo__"), ScriptType: c.objectType("type_Script__"),
		ScopeType: c.objectType("type_ScopeInfo__"), BytecodeType: c.objectType("type_BytecodeArray__"),
		PositionsType: c.objectType("type_TrustedByteArray__", "type_ByteArray__"),
		StreamType:    c.objectType("type_InstructionStream__", "type_Code__"),

		EntryFrame: marker("Entry"), ConstructEntryFrame: marker("ConstructEntry"), WasmFrame: marker("Wasm"), RegexpFrame: marker("Irregexp"),

		FunctionShared: c.small("class_JSFunction__shared__"),
		SharedName:     c.small("class_SharedFunctionInfo__name_or_scope_info__"),
		SharedScript:   c.small("class_SharedFunctionInfo__script__", "class_SharedFunctionInfo__script_or_debug_info__"),
		SharedLiteral:  c.small("class_SharedFunctionInfo__flags__") + 4,
		ScriptSource:   c.small("class_Script__source__"), ScriptName: c.small("class_Script__name__"),
		ScriptId:   c.small("class_Script__line_ends__") + wordBytes,
		ScopeFlags: r.scopeFlags, ScopeLocals: (c.small("scopeinfo_idx_first_vars") + 1) * wordBytes, ScopeStart: r.scopeStart,

		BytecodePositions: r.bytecodePositions, BytecodeData: c.small("class_BytecodeArray__data__"),
		StreamCode:         r.streamCode,
		StreamInstructions: c.small("class_InstructionStream__instruction_start__", "class_Code__instruction_start__uintptr_t"),
		CodeData:           r.codeData, CodeTable: r.codeTable,
		CodeFlags: c.unless(r.codeFlags, "class_Code__flags__"), CodeSize: c.unless(r.codeSize, "class_Code__instruction_size__"),
		BaselineKind: c.small("CodeKindBaseline"),

		DeoptLiterals:  c.unless(r.deoptLiterals, "DeoptimizationDataLiteralArrayIndex"),
		DeoptShared:    c.unless(r.deoptShared, "DeoptimizationDataSharedFunctionInfoIndex", "DeoptimizationDataWrappedSharedFunctionInfoIndex"),
		DeoptInlinings: c.unless(r.deoptInlinings, "DeoptimizationDataInliningPositionsIndex"),
		WrapsShared:    c.find("DeoptimizationDataWrappedSharedFunctionInfoIndex") != 0,
	}
}

// findIsolateSlots says which words may hold a thread's isolate. The step checks what it finds there.
func findIsolateSlots(file *elffile.File, build *stepBuild) error {
	const maxSlots = 128
	if keys, _ := file.Exported("_ZN2v88internal7Isolate12isolate_key_E"); len(keys) > 0 {
		build.IsolateSlots, build.IsolateSlotCount = processors[file.Arch()].threadKeys, processors[file.Arch()].threadKeyWords
		return nil
	}
	build.InModule = true
	if variables, _ := file.ThreadLocals("_ZN2v88internal18g_current_isolate_E"); len(variables) > 0 && variables[0].Address < 1<<16 {
		build.IsolateSlots, build.IsolateSlotCount = int32(variables[0].Address), 1
		return nil
	}
	block := file.Segment(elf.PT_TLS)
	if block == nil || block.Memsz > maxSlots*wordBytes {
		return errors.New("it does not say where a thread's isolate is")
	}
	build.IsolateSlotCount = uint16(block.Memsz / wordBytes)
	return nil
}
