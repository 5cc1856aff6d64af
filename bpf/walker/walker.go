package walker

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
)

// A Mode says who walks user stacks.
type Mode = walkerMode

// The modes, as the unwind setting names them.
const (
	Auto          = walkerModeMODE_AUTO
	User          = walkerModeMODE_USER
	FramePointers = walkerModeMODE_FP
)

// These stand where a file's key would.
const (
	VDSOKey = 1
	// AnonymousDataKey is for the argument of usym, where it is neither code nor in a file.
	AnonymousDataKey = 2
)

// MayBeSameFile reports whether two keys differ at most as a rename, a deletion or a change of mode makes them.
func MayBeSameFile(a, b uint64) bool { return LastingPart(a) == LastingPart(b) }

// LastingPart returns the part of a key that those leave as it is.
func LastingPart(key uint64) uint32 { return uint32(key >> 32) }

// FileBefore returns what MayBeSameFile needs of the key of the file that is mapped right before
// the memory of a frame with the AnonymousDataKey. It is zero if there is none.
func (f Frame) FileBefore() uint64 { return uint64(f.Offset) << 32 }

const (
	settingsSection = ".rodata.walker"
	exchangeSection = ".data.walker"
	// initialPIDNamespace is the kernel's PROC_PID_INIT_INO.
	initialPIDNamespace = 0xEFFFFFFC
)

// Options are the settings of a run that bear on the walker.
type Options struct {
	Mode             Mode
	MaxDepth         uint32
	MaxSnapshotBytes uint32
	// BufferBytes is the size of the buffer for stacks and snapshots: a power of two, of whole pages.
	BufferBytes uint32
	// TaskRegisters says whether bpf_task_pt_regs may be used.
	TaskRegisters bool
	// Unhurried says that only slow samples take stacks.
	Unhurried bool
}

// A Walker is the C library, set up for this kernel. Its maps belong to the loader.
type Walker struct {
	loader   *loader.Loader
	library  *ebpf.CollectionSpec
	settings walkerSettings
	steps    steps

	mu       sync.Mutex // for these, and for the exchange section, which holds one answer at a time
	identify *ebpf.Program
	// learnt is a copy of the kernel's map, which saves telling it a rule again.
	learnt *[learntBuckets][learntWays]uint64
}

// New gives the library to the loader, and creates nothing in the kernel. Until UseTypes
// succeeds, user stacks start from a probe's context and are all finished from snapshots.
func New(l *loader.Loader, options Options) (*Walker, error) {
	library, err := takeLibrary()
	if err != nil {
		return nil, err
	}
	if library.Maps[walkerMapSondeWalks].MaxEntries, err = loader.ScratchSlots(); err != nil {
		return nil, err
	}
	if walks := library.Maps[walkerMapSondeWalks]; options.Unhurried {
		// Samples do not nest, and are too rare to need a slot of their CPU's own. A few for each CPU save megabytes.
		walks.MaxEntries = min(walks.MaxEntries, 4*uint32(ebpf.MustPossibleCPU()))
	}
	library.Maps[walkerMapSondeStacks].MaxEntries = options.BufferBytes
	library.Maps[walkerMapSondeTables].InnerMap = tableSpec(1)
	l.AddLibrary(library)

	w := &Walker{loader: l, library: library, settings: walkerSettings{
		Seed:              rand.Uint64(),
		MaxDepth:          options.MaxDepth,
		KernelMaxDepth:    kernelMaxDepth(),
		MaxSnapshotBytes:  options.MaxSnapshotBytes,
		BufferBytes:       options.BufferBytes,
		PageSize:          uint32(os.Getpagesize()),
		CodeAddressMask:   CodeAddressMask(),
		Mode:              options.Mode,
		HaveTaskRegisters: options.TaskRegisters,
	}}
	var namespace unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino != initialPIDNamespace {
		w.settings.PidNsDevice, w.settings.PidNsInode = namespace.Dev, namespace.Ino
	}
	return w, w.publish(w.settings)
}

// kernelMaxDepth returns the most frames that the kernel's own unwinder gives.
func kernelMaxDepth() uint32 {
	depth := uint32(unix.PERF_MAX_STACK_DEPTH)
	if text, err := os.ReadFile("/proc/sys/kernel/perf_event_max_stack"); err == nil {
		_, _ = fmt.Sscan(string(text), &depth) // the default stands otherwise
	}
	return depth
}

// publish makes programs that are loaded from now on see these settings.
func (w *Walker) publish(settings walkerSettings) error {
	if !settings.HaveTypes && settings.Mode == Auto {
		settings.Mode = User
	}
	section := w.library.Maps[settingsSection].Copy()
	section.Contents = []ebpf.MapKV{{Key: uint32(0), Value: &settings}}
	err := w.loader.Drop(settingsSection)
	w.loader.Declare(section)
	return err
}

// UseTypes lets the library read the kernel's structures, and checks on sonde's own
// process that it reads them rightly. After an error the walker goes on without them.
func (w *Walker) UseTypes(kernel *ktypes.Kernel) error {
	typed := w.settings
	if err := findOffsets(kernel, &typed); err != nil {
		return err
	}
	if err := w.publish(typed); err != nil {
		return err
	}
	if err := w.calibrate(); err != nil {
		return errors.Join(err, w.publish(w.settings))
	}
	w.settings = typed
	return nil
}

func (w *Walker) calibrate() error {
	program, err := w.loader.Load(w.library.Programs[walkerProgSondeCalibrate])
	if err != nil {
		return err
	}
	defer program.Close()
	found, err := program.Run(&ebpf.RunOptions{})
	if err != nil {
		return fmt.Errorf("look for the user registers: %w", err)
	}
	if found == 0 {
		return errors.New("the user registers are not where the kernel's types put them")
	}
	if w.identify, err = w.loader.Load(w.library.Programs[walkerProgSondeIdentify]); err != nil {
		return err
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	_, err = w.FileKey(self)
	return err
}

// WalkInKernel turns the mode User into Auto, for programs that are loaded from now on.
func (w *Walker) WalkInKernel() error {
	if w.settings.Mode != User {
		return nil
	}
	w.settings.Mode = Auto
	return w.publish(w.settings)
}

// Tables reports whether the kernel follows tables of rules, so that they are worth loading.
func (w *Walker) Tables() bool { return w.Keys() && w.settings.Mode == Auto }

// Keys reports whether frames come with their files' keys.
func (w *Walker) Keys() bool { return w.settings.HaveTypes }

// FileKey returns the key by which the kernel now knows a file. It maps the file and has the
// walker's own code look at the mapping, so the answer holds on overlayfs too, where stat(2)
// describes another inode. A change to the inode, even to its links, changes the key.
func (w *Walker) FileKey(file *os.File) (uint64, error) {
	answer, err := w.lookAt(file)
	if err == nil && (answer.File == 0 || answer.Offset != lookedAtOffset) {
		err = errLayout
	}
	return answer.File, err
}

// lookedAtOffset need not lie within the file, and tests the walker's arithmetic.
const lookedAtOffset = 1 << 20

var errLayout = errors.New("the kernel's mappings are not laid out as its types say")

func (w *Walker) lookAt(file *os.File) (answer walkerExchange, err error) {
	page, err := unix.Mmap(int(file.Fd()), lookedAtOffset, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return answer, fmt.Errorf("map %s: %w", file.Name(), err)
	}
	defer unix.Munmap(page) //nolint:errcheck // it cannot fail for a whole mapping of ours

	w.mu.Lock()
	defer w.mu.Unlock()
	address := uint64(uintptr(unsafe.Pointer(&page[0])))
	mapped, err := w.identify.Run(&ebpf.RunOptions{Context: address})
	if err != nil || mapped == 0 {
		return answer, cmp.Or(err, errLayout)
	}
	return w.readExchange()
}

func (w *Walker) readExchange() (exchange walkerExchange, err error) {
	section, err := w.loader.Map(exchangeSection)
	if err != nil {
		return exchange, err
	}
	err = section.Lookup(uint32(0), &exchange)
	return exchange, err
}

// Alias has the kernel use a file's earlier key in place of its present one.
func (w *Walker) Alias(present, earlier uint64) error {
	aliases, err := w.loader.Map(walkerMapSondeAliases)
	if err == nil {
		err = aliases.Put(present, earlier)
	}
	if err != nil {
		return err
	}
	return w.changeExchange(func(exchange *walkerExchange) { exchange.HaveAliases = 1 })
}

// Resend makes the kernel send each stack once more, at its next event.
func (w *Walker) Resend() error {
	return w.changeExchange(func(exchange *walkerExchange) { exchange.Epoch++ })
}

func (w *Walker) changeExchange(change func(*walkerExchange)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	exchange, err := w.readExchange()
	if err != nil {
		return err
	}
	change(&exchange)
	return w.loader.Existing(exchangeSection).Put(uint32(0), &exchange)
}

// Counts returns how often each outcome has occurred.
func (w *Walker) Counts() (counts [NumCounters]uint64, err error) {
	err = w.readCounters(0, counts[:])
	return counts, err
}

func (w *Walker) readCounters(first int, counts []uint64) error {
	outcomes := w.loader.Existing(walkerMapSondeOutcomes)
	for i := 0; outcomes != nil && i < len(counts); i++ {
		var byCPU []uint64
		if err := outcomes.Lookup(uint32(first+i), &byCPU); err != nil {
			return err
		}
		for _, n := range byCPU {
			counts[i] += n
		}
	}
	return nil
}

// Close releases what the loader does not own.
func (w *Walker) Close() error { return w.identify.Close() }
