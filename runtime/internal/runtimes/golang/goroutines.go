package golang

// The goroutines of a running process, found with no symbols.
//
// Two of the runtime's variables are told by their shapes, in a search of the program's data: the slice of all
// g's, each of which points to itself, and the array of the reasons to wait, by its first texts. The layout of a g
// is told as in bpf/include/goroutine.h. A goroutine may run at any moment, so its stack is copied twice between
// two readings of its g, and counts only if each pair agrees.

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
	"sonde/usym/pclntab"
	"sonde/usym/procfs"
)

// The words of a g.
const (
	gStackLow, gStackHigh     = 0, 1
	gSavedSP, gSavedPC, gSelf = 7, 8, 9
	gSavedLink                = 11 // one more before Go 1.25
	gSyscallSP                = 13 // likewise, and its pc follows
	gTopSP                    = 16 // one more in Go 1.23 and 1.24
	// These count from gTopSP.
	gStatus, gID, gWaitReason = 2, 3, 6

	gWords, wordSize = 44, 8
)

// The statuses of a g, less the bit that the collector sets.
const (
	runnable, running, inSyscall, waiting, moving, preempted, leaked = 1, 2, 3, 4, 8, 9, 10
	beingScanned                                                     = 0x1000
)

var statusNames = map[uint32]string{
	runnable: "runnable", running: "running", inSyscall: "syscall", waiting: "waiting", moving: "copystack", preempted: "preempted", leaked: "leaked",
}

const (
	maxGoroutines, maxSearchedBytes = 1 << 24, 64 << 20
	// maxCopiedBytes of a stack hold more frames than are shown.
	maxCopiedBytes = 1 << 20
)

type g [gWords]uint64

func decodeG(data []byte) (words g) {
	for i := range min(len(data)/wordSize, gWords) {
		words[i] = binary.NativeEndian.Uint64(data[i*wordSize:])
	}
	return words
}

func (words *g) holds(address uint64) bool {
	return words[gStackLow] <= address && address < words[gStackHigh]
}

// A process is one reading of a Go program's memory.
type process struct {
	*procfs.Memory
	table *pclntab.Table
	// bias is added to the addresses of the file.
	bias uint64

	all []byte
	// reasons is the address of their array, or 0.
	reasons uint64
	// topSP and startPC are the indexes of those words of a g, or 0.
	topSP, startPC int
}

func goroutines(file *elffile.File, _ runtimes.Reader) runtimes.TaskLister {
	code := slices.IndexFunc(file.Segments, func(s elf.ProgHeader) bool { return s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 })
	if code < 0 || !pclntab.BuiltByGo(file) {
		return nil
	}
	table := pclntab.Open(file)
	return func(memory *procfs.Memory, bias uint64, visit func(*runtimes.Task)) error {
		p := &process{Memory: memory, table: table, bias: bias + file.Segments[code].Off - file.Segments[code].Vaddr}
		for _, s := range file.Segments {
			if s.Type == elf.PT_LOAD && s.Flags&elf.PF_W != 0 {
				p.search(p.bias+s.Vaddr&^(wordSize-1), p.bias+s.Vaddr+min(s.Memsz, maxSearchedBytes))
			}
		}
		if p.learnLayout(); p.topSP == 0 && !file.IsProgram() { // A plugin has no goroutines of its own.
			return nil
		} else if table == nil || p.topSP == 0 {
			return errors.New("its goroutines cannot be found: it has only just started, or is of a release of Go that sonde does not know")
		}
		for address := range slices.Chunk(p.all, wordSize) {
			if task := p.goroutine(binary.NativeEndian.Uint64(address)); task != nil {
				visit(task)
			}
		}
		return nil
	}
}

func (p *process) word(address uint64) uint64 {
	word, _ := p.Word(address)
	return word
}

func (p *process) text(header uint64) string {
	const longest = 64
	text := make([]byte, min(p.word(header+wordSize), longest))
	if !p.Read(p.word(header), text) {
		return ""
	}
	return string(text)
}

// search ends at the g's: they are among the zeroed variables, which follow the others.
func (p *process) search(from, to uint64) {
	const firstReason, secondReason = "GC assist marking", "IO wait"
	isListed := func(element uint64) bool {
		g := p.word(element)
		return g != 0 && p.word(g+gSelf*wordSize) == g
	}
	for at := from; at < to && p.all == nil && p.Err == nil; at += wordSize {
		switch length := p.word(at + wordSize); {
		case length == uint64(len(firstReason)) && p.text(at) == firstReason && p.text(at+2*wordSize) == secondReason:
			p.reasons = at - 2*wordSize
		case length > 1 && length <= maxGoroutines && length <= p.word(at+2*wordSize) && isListed(p.word(at)) && isListed(p.word(at)+(length-1)*wordSize):
			p.all = p.Copy(procfs.Extent{Address: p.word(at), Size: length * wordSize})
		}
	}
}

// learnLayout looks for the goroutine that every program starts to force collections, and that never ends.
// Where functions have other names, any goroutine with a stack gives all but startPC.
func (p *process) learnLayout() {
	const topFrameBytes, searched = 48, 64
	for address := range slices.Chunk(p.all[:min(len(p.all), searched*wordSize)], wordSize) {
		words := decodeG(p.Copy(procfs.Extent{Address: binary.NativeEndian.Uint64(address), Size: gWords * wordSize}))
		for _, index := range []int{gTopSP + 1, gTopSP} {
			if p.topSP == 0 && words.holds(words[index]) && words[gStackHigh]-words[index] <= topFrameBytes {
				p.topSP = index
			}
		}
		// Before it has first run, its saved pc has the same value.
		if i := slices.IndexFunc(words[gTopSP:], func(word uint64) bool { return p.functionAt(word) == "runtime.forcegchelper" }); i >= 0 {
			p.startPC = gTopSP + i
			return
		}
	}
}

// functionAt returns the name of the one that starts at an address, or "".
func (p *process) functionAt(address uint64) string {
	if p.table != nil {
		if f, ok := p.table.Find(address - p.bias); ok && f.Entry == address-p.bias {
			return string(f.Name())
		}
	}
	return ""
}

// goroutine returns nil for one that has ended, or that Go's own dump leaves out.
func (p *process) goroutine(address uint64) *runtimes.Task {
	record := procfs.Extent{Address: address, Size: gWords * wordSize}
	words := decodeG(p.Copy(record))
	for range runtimes.MaxTaskReadings {
		task := p.describe(&words)
		if task == nil || task.SP == 0 {
			return task
		}
		stack := procfs.Extent{Address: task.SP, Size: min(words[gStackHigh]-task.SP, maxCopiedBytes)}
		copied := p.Copy(stack, stack, record)
		if copied == nil {
			break
		}
		words = decodeG(copied[2*stack.Size:])
		if after := p.describe(&words); after != nil && after.ID == task.ID && after.State == task.State && after.PC == task.PC && after.SP == task.SP &&
			bytes.Equal(copied[:stack.Size], copied[stack.Size:2*stack.Size]) {
			task.Stack = copied[:stack.Size]
			return task
		}
	}
	return p.describe(&words)
}

// describe leaves the registers zero if the goroutine is running.
func (p *process) describe(words *g) *runtimes.Task {
	status := uint32(words[p.topSP+gStatus]) &^ beingScanned
	task := &runtimes.Task{ID: words[p.topSP+gID], State: statusNames[status]}
	if reason := uint64(uint8(words[p.topSP+gWaitReason])); status == waiting && reason != 0 && p.reasons != 0 {
		task.State = p.text(p.reasons + reason*2*wordSize)
	}
	if task.State == "" || p.startPC != 0 && isSystem(p.functionAt(words[p.startPC]), task.State) {
		return nil
	}
	if status == running || status == moving {
		return task
	}
	// Which of two words holds a register shows in its value: a stack pointer lies in the stack, and a pc does not.
	sp, pc := words[gSavedSP], words[gSavedPC]
	for _, i := range []int{gSyscallSP, gSyscallSP + 1} {
		if words.holds(words[i]) && words[i+1] != 0 && !words.holds(words[i+1]) {
			sp, pc = words[i], words[i+1]
		}
	}
	for _, word := range words[gSavedLink : gSavedLink+2] {
		if word != 0 && !words.holds(word) {
			task.Link = word
		}
	}
	if words.holds(sp) {
		task.SP, task.PC, task.Exact = sp, pc, p.functionAt(pc) != ""
	}
	return task
}

// isSystem reports whether a goroutine is at the runtime's own work, by the function that it started in.
func isSystem(start, state string) bool {
	switch start {
	case "runtime.main", "runtime.corostart":
		return false
	case "runtime.runfinq", "runtime.runFinalizers", "runtime.runCleanups":
		return state == "finalizer wait" || state == "cleanup wait"
	}
	return strings.HasPrefix(start, "runtime.")
}
