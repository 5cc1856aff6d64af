package walker

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/tests/need"
)

var kernelTypes = ktypes.New("")

// A fixture is a walker in the real kernel, and the last stack that it sent.
type fixture struct {
	*Walker
	t        *testing.T
	reader   *Reader
	walkFrom *ebpf.Program

	sent   int
	header StackHeader
	frames []Frame
	listed []Frame
	names  []string
	start  Start
	memory map[uint64][]byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t *testing.T, change func(*Options)) *fixture {
	need.Root(t)
	options := Options{
		MaxDepth: 512, MaxSnapshotBytes: 256 << 10, BufferBytes: 1 << 20,
		TaskRegisters: must(features.New()).Has(features.TaskRegisters),
	}
	if change != nil {
		change(&options)
	}
	l := loader.New()
	f := &fixture{Walker: must(New(l, options)), t: t, memory: map[uint64][]byte{}}
	if err := f.UseTypes(kernelTypes); err != nil {
		t.Fatalf("%+v", err)
	}
	f.reader = must(f.NewReader())
	f.loadWalkFrom()
	t.Cleanup(func() {
		f.walkFrom.Close()
		f.reader.Close()
		f.Close()
		l.Close()
	})
	return f
}

func (f *fixture) loadWalkFrom() {
	f.walkFrom.Close()
	// The functions that it calls are left to the loader, which may have replaced some.
	spec := *f.library.Programs[walkerProgSondeWalkFrom]
	spec.Instructions = spec.Instructions[:1+slices.IndexFunc(spec.Instructions[1:], func(i asm.Instruction) bool { return i.Symbol() != "" })]
	f.walkFrom = must(f.loader.Load(&spec))
}

func (f *fixture) Runtime(_ *RuntimeHeader, bytes []byte) { f.names = append(f.names, string(bytes)) }

func (f *fixture) Listed(_ uint64, frames []Frame) { f.listed = slices.Clone(frames) }

func (f *fixture) Memory(_, address uint64, bytes []byte) { f.memory[address] = slices.Clone(bytes) }

func (f *fixture) Framed(uint64, []uint64) {}

func (f *fixture) Registers(start *Start, _ []PendingReturn) { f.start = *start }

func (f *fixture) Stack(header *StackHeader, frames []Frame) {
	f.sent++
	f.header, f.frames = *header, slices.Clone(frames)
}

func (f *fixture) drain() {
	if err := f.reader.Drain(f); err != nil {
		f.t.Fatal(err)
	}
}

// mapAt maps a file, or memory if there is none. An address of zero lets the kernel choose.
func (f *fixture) mapAt(address uint64, size int, protection int, file *os.File) uint64 {
	flags, fd := unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, -1
	if file != nil {
		flags, fd = unix.MAP_PRIVATE|unix.MAP_POPULATE, int(file.Fd())
	}
	if address != 0 {
		flags |= unix.MAP_FIXED
	}
	start, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(address), uintptr(size), uintptr(protection), uintptr(flags), uintptr(fd), 0)
	if errno != 0 {
		f.t.Fatal(errno)
	}
	if address == 0 {
		f.t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_MUNMAP, start, uintptr(size), 0) })
	}
	return uint64(start)
}

const codeSize = 1 << 20

// framedCode is "push %rbp; mov %rsp,%rbp".
const framedCode = "\x55\x48\x89\xe5"

// code maps a new file as code and gives it these rules, or no table if there are none.
func (f *fixture) code(address uint64, rows ...Row) uint64 {
	code, _ := f.codeWithKey(address, rows...)
	return code
}

func (f *fixture) codeWithKey(address uint64, rows ...Row) (code, key uint64) {
	file := must(os.Create(filepath.Join(f.t.TempDir(), "code")))
	defer file.Close()
	must(file.Write(bytes.Repeat([]byte(framedCode), codeSize/len(framedCode))))
	key = must(f.FileKey(file))
	if len(rows) > 0 {
		if err := f.LoadTable(key, Table{Rows: rows}); err != nil {
			f.t.Fatal(err)
		}
	}
	return f.mapAt(address, codeSize, unix.PROT_READ|unix.PROT_EXEC, file), key
}

// generate puts code in an anonymous mapping, and returns where it ends.
func (f *fixture) generate(code string) uint64 {
	memory := must(unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	f.t.Cleanup(func() { _ = unix.Munmap(memory) })
	const start = 64
	copy(memory, bytes.Repeat([]byte{0xcc}, start))
	return uint64(uintptr(unsafe.Pointer(&memory[start+copy(memory[start:], code)])))
}

// stack returns zeroed words that an unreadable page follows, and the address of each.
func (f *fixture) stack(pages int) (words []uint64, at func(int) uint64) {
	memory := must(unix.Mmap(-1, 0, (pages+1)*4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	f.t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[pages*4096:], unix.PROT_NONE); err != nil {
		f.t.Fatal(err)
	}
	words = unsafe.Slice((*uint64)(unsafe.Pointer(&memory[0])), pages*512)
	clear(words)
	return words, func(i int) uint64 { return uint64(uintptr(unsafe.Pointer(&memory[0]))) + 8*uint64(i) }
}

// walk returns the addresses of the frames.
func (f *fixture) walk(pc, sp, bp uint64, request Request) (addresses []uint64, outcome Outcome) {
	must(f.walkFrom.Run(&ebpf.RunOptions{Context: [4]uint64{pc, sp, bp, request.Encode()}}))
	f.drain()
	for _, frame := range f.frames {
		addresses = append(addresses, frame.Address)
	}
	return addresses, f.header.Outcome
}

func (f *fixture) expect(pc, sp, bp uint64, outcome Outcome, callers ...uint64) {
	f.t.Helper()
	want := append([]uint64{pc}, callers...)
	if got, ended := f.walk(pc, sp, bp, Request{}); ended != outcome || !slices.Equal(got, want) {
		f.t.Errorf("walked %x to outcome %d, want %x and %d", got, ended, want, outcome)
	}
}
