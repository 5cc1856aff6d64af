package v8

// Node's own scripts are constants in its file. A process seldom touches them, so the kernel cannot read them.

import (
	"debug/elf"
	"slices"

	"sonde/usym/elffile"
)

// maxNodeFiles is how many stay open for that. Older ones lose the lines and classes of the scripts that have not been met.
const maxNodeFiles = 32

// An embeddedText is so far into the constants of a file.
type embeddedText struct {
	file          uint64
	offset, width uint32
}

type nodeFile struct {
	*elffile.File
	identity uint64
}

type nodeFiles struct {
	added uint64
	open  []nodeFile
}

// add keeps a file, and tells the step where its constants are.
func (f *nodeFiles) add(file *elffile.File, build *stepBuild) {
	constants := file.Section(".rodata")
	code := slices.IndexFunc(file.Segments, func(s elf.ProgHeader) bool {
		return s.Type == elf.PT_LOAD && uint64(build.Builtins)-s.Off < s.Filesz
	})
	if constants == nil || code < 0 || constants.Size >= 1<<32 {
		return
	}
	if len(f.open) == maxNodeFiles {
		f.open[0].Close()
		f.open = slices.Delete(f.open, 0, 1)
	}
	f.added++
	f.open = append(f.open, nodeFile{file.Hold(), f.added})
	build.File, build.ConstantsSize = f.added, uint32(constants.Size)
	build.Constants = constants.Addr - (file.Segments[code].Vaddr - file.Segments[code].Off)
}

func (f *nodeFiles) read(text embeddedText, length int) []uint16 {
	index := slices.IndexFunc(f.open, func(file nodeFile) bool { return file.identity == text.file })
	if index < 0 || length > maxFileBytes || f.open[index].Overwritten() {
		return nil
	}
	file := f.open[index]
	data, _ := file.ReadAddress(file.Section(".rodata").Addr+uint64(text.offset), uint64(length)*uint64(text.width)) // Without it, there are no lines.
	return units(data, int(text.width))
}
