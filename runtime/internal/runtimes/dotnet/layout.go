package dotnet

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"sonde/usym/elffile"
)

// globalsTable has the addresses of variables for debuggers. The first is that of the map of code.
const globalsTable = "g_dacTable"

// layout8 returns the offsets of .NET 8, which publishes none.
func layout8() *stepBuild {
	return &stepBuild{
		IsIndirect:   1,
		FragmentNext: 0, FragmentBegin: 8, FragmentEnd: 16, FragmentSection: 24,
		SectionBegin: 0, SectionFlags: 16, SectionModule: 32, SectionHeap: 40,
		HeapMapBase: 32, HeapMap: 40,
		HeaderDebugInfo: 0, HeaderMethod: 24, HeaderFunctionCount: 32, HeaderFunctions: 36, LastStubKind: 15,
		PatchpointSize: 32, PatchpointLocals: 8,
		ModulePrecompiled: 1152, PrecompiledComposite: 40, PrecompiledFunctions: 80, PrecompiledFunctionCount: 88, PrecompiledBuckets: 448,
		MethodToken: 0, MethodChunkIndex: 2, MethodFlags: 6, MethodAlignment: 8, TokenBits: 12,
		DynamicMethodFlags: 20, DynamicMethodName: 24,
		ChunkSize: 24, ChunkType: 0, ChunkTokenRange: 18,
		TypeModule: 24, HasModuleOverrides: 1,
		ModuleAssembly: 272, AssemblyImage: 8, ImagePath: 0, ImageLayout: 120, LayoutBase: 8, LayoutFlags: 20,
	}
}

// layout10 returns the offsets of .NET 10, which publishes all but those of paths and debug information.
func layout10(d *descriptor) *stepBuild {
	at := d.member
	return &stepBuild{
		RangeMap:     d.variable("ExecutionManagerCodeRangeMapAddress") + uint64(at("RangeSectionMap", "TopLevelData")),
		FragmentNext: at("RangeSectionFragment", "Next"), FragmentSection: at("RangeSectionFragment", "RangeSection"),
		FragmentBegin: at("RangeSectionFragment", "RangeBegin"), FragmentEnd: at("RangeSectionFragment", "RangeEndOpen"),
		SectionBegin: at("RangeSection", "RangeBegin"), SectionFlags: at("RangeSection", "Flags"),
		SectionModule: at("RangeSection", "R2RModule"), SectionHeap: at("RangeSection", "HeapList"),
		HeapMapBase: at("CodeHeapListNode", "MapBase"), HeapMap: at("CodeHeapListNode", "HeaderMap"),
		HeaderMethod: at("RealCodeHeader", "MethodDesc"), LastStubKind: d.number("StubCodeBlockLast"),
		HeaderFunctionCount: at("RealCodeHeader", "NumUnwindInfos"), HeaderFunctions: at("RealCodeHeader", "UnwindInfos"),
		ModulePrecompiled: at("Module", "ReadyToRunInfo"), PrecompiledComposite: at("ReadyToRunInfo", "CompositeInfo"),
		PrecompiledFunctions: at("ReadyToRunInfo", "RuntimeFunctions"), PrecompiledFunctionCount: at("ReadyToRunInfo", "NumRuntimeFunctions"),
		PrecompiledBuckets: at("ReadyToRunInfo", "EntryPointToMethodDescMap") + at("HashMap", "Buckets"),
		MethodToken:        at("MethodDesc", "Flags3AndTokenRemainder"), TokenBits: d.number("MethodDescTokenRemainderBitCount"),
		MethodChunkIndex: at("MethodDesc", "ChunkIndex"), MethodAlignment: d.number("MethodDescAlignment"),
		MethodFlags:        at("MethodDesc", "Flags"),
		DynamicMethodFlags: at("StoredSigMethodDesc", "ExtendedFlags"), DynamicMethodName: at("DynamicMethodDesc", "MethodName"),
		ChunkSize: at("MethodDescChunk", size), ChunkType: at("MethodDescChunk", "MethodTable"), ChunkTokenRange: at("MethodDescChunk", "FlagsAndTokenRange"),
		TypeModule:     at("MethodTable", "Module"),
		ModuleAssembly: at("Module", "PEAssembly"), AssemblyImage: at("PEAssembly", "PEImage"), ImageLayout: at("PEImage", "LoadedImageLayout"),
		LayoutBase: at("PEImageLayout", "Base"), LayoutFlags: at("PEImageLayout", "Flags"),

		ImagePath: 0, HeaderDebugInfo: 0, PatchpointSize: 40, PatchpointLocals: 16, PacksBounds: 1,
	}
}

func layoutOf(file *elffile.File, globals uint64) (build *stepBuild, err error) {
	switch release := releaseOf(file); release {
	case "8":
		build = layout8()
		build.RangeMap = globals
	case "10":
		d, err := readDescriptor(file)
		if err != nil {
			return nil, err
		}
		if build = layout10(d); d.err != nil {
			return nil, d.err
		}
	case "":
		return nil, errors.New("it does not say which release it is")
	default:
		return nil, fmt.Errorf("it is .NET %s, and sonde knows 8 and 10", release)
	}
	code := slices.IndexFunc(file.Segments, func(s elf.ProgHeader) bool { return s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 })
	if code < 0 {
		return nil, errors.New("it has no code")
	}
	build.RangeMap -= file.Segments[code].Vaddr - file.Segments[code].Off
	return build, nil
}

// releaseOf returns the major version, from the text that a build has among its variables for what(1).
func releaseOf(file *elffile.File) string {
	const mostBytes, mostDigits = 16 << 20, 3
	for _, segment := range file.Segments {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_W == 0 {
			continue
		}
		data, _ := file.ReadAddress(segment.Vaddr, min(segment.Filesz, mostBytes)) // Without it, there is no release.
		_, version, _ := bytes.Cut(data, []byte("@(#)Version "))
		if major, _, _ := bytes.Cut(version, []byte(".")); len(major) <= mostDigits && len(major) > 0 && len(bytes.Trim(major, "0123456789")) == 0 {
			return string(major)
		}
	}
	return ""
}
