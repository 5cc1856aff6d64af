package stacks

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sort"
	"sync"

	"sonde/bpf/ring"
	"sonde/bpf/walker"
	"sonde/usym/arch"
	"sonde/usym/procfs"
)

const (
	// maxQueuedBytes bounds what has left the kernel's buffer and is not assembled yet.
	// Past it the buffer fills, and the kernel counts what it cannot send.
	maxQueuedBytes = 48 << 20
	frameBytes     = 24
	wordSize       = 8
)

// An arrival is one stack as the kernel sent it, with its snapshot if it has one.
type arrival struct {
	header walker.StackHeader
	frames []walker.Frame
	// record, if set, says that this is no stack, and that the bytes are a runtime's.
	record *walker.RuntimeHeader

	start   walker.Start
	returns []walker.PendingReturn
	framed  []uint64
	listed  []walker.Frame
	pieces  []piece
	bytes   []byte
	// live, if set, has what the pieces lack.
	live *procfs.Memory
}

// A piece is a run of the traced stack, kept at bytes[from:to].
type piece struct {
	address  uint64
	from, to int
}

var arrivals = sync.Pool{New: func() any { return new(arrival) }}

func (a *arrival) recycle() {
	a.record, a.live = nil, nil
	a.frames, a.returns, a.pieces, a.bytes = a.frames[:0], a.returns[:0], a.pieces[:0], a.bytes[:0]
	a.framed, a.listed = a.framed[:0], a.listed[:0]
	arrivals.Put(a)
}

// orderPieces leaves them in order of both start and end. A second stack may lie below the first, or around it.
func (a *arrival) orderPieces() {
	slices.SortFunc(a.pieces, func(p, q piece) int { return cmp.Compare(p.address, q.address) })
	var reached uint64
	a.pieces = slices.DeleteFunc(a.pieces, func(p piece) bool {
		end := p.address + uint64(p.to-p.from)
		covered := end <= reached
		reached = max(reached, end)
		return covered
	})
}

// word reads the snapshot's memory, as it would be without uretprobes.
func (a *arrival) word(address uint64) (uint64, bool) {
	word, ok := a.rawWord(address)
	if ok && arch.Host.Frames.Link == arch.NoRegister {
		word = a.realReturn(word, address)
	}
	return word, ok
}

// realReturn undoes a uretprobe. The kernel knows each by a place: that of the return
// address if calls push it, and else the stack pointer at the function's entry.
func (a *arrival) realReturn(address, place uint64) uint64 {
	if address == a.start.Trampoline {
		for _, pending := range a.returns {
			if pending.Place == place {
				return pending.Address
			}
		}
	}
	return address
}

func (a *arrival) rawWord(address uint64) (uint64, bool) {
	if i := sort.Search(len(a.pieces), func(i int) bool { return a.pieces[i].address > address }) - 1; i >= 0 {
		p := a.pieces[i]
		if offset := address - p.address; offset < uint64(p.to-p.from) && uint64(p.to-p.from)-offset >= wordSize {
			return binary.NativeEndian.Uint64(a.bytes[p.from+int(offset):]), true
		}
	}
	if a.live != nil {
		return a.live.Word(address)
	}
	return 0, false
}

// intake moves records out of the kernel's buffer, and puts each snapshot's together.
type intake struct {
	// watch is the buffer again, as a file that Go's poller watches.
	watch   *os.File
	stop    chan struct{}
	running sync.WaitGroup

	mu          sync.Mutex
	reader      *walker.Reader
	unfinished  map[uint16]*arrival
	queue       []*arrival
	queuedBytes int
	// taken wakes the goroutine when the queue has room again.
	taken chan struct{}
	err   error
}

func newIntake(reader *walker.Reader) *intake {
	return &intake{reader: reader, stop: make(chan struct{}), unfinished: map[uint16]*arrival{}, taken: make(chan struct{}, 1)}
}

// start has arrived signalled whenever the kernel has something urgent.
func (in *intake) start(arrived chan struct{}) (err error) {
	urgent := make(chan struct{}, 1)
	if in.watch, err = ring.Watch(in.reader.FD(), urgent); err != nil {
		return err
	}
	in.running.Go(func() {
		for {
			select {
			case <-in.stop:
				return
			case <-urgent:
			}
			in.mu.Lock()
			in.drain()
			queued, full := len(in.queue) > 0, in.queuedBytes > maxQueuedBytes
			in.mu.Unlock()
			if queued {
				signal(arrived)
			}
			if full {
				<-in.taken
			}
		}
	})
	return nil
}

func (in *intake) drain() {
	if err := in.reader.Drain(in); err != nil {
		in.err = err
	}
}

// take returns everything that the kernel has sent so far.
func (in *intake) take() ([]*arrival, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.drain()
	queue, err := in.queue, in.err
	if in.queuedBytes > maxQueuedBytes {
		signal(in.taken)
	}
	in.queue, in.queuedBytes, in.err = nil, 0, nil
	return queue, err
}

// snapshot returns the arrival that has this identity. A slot of the walker takes one snapshot
// at a time, so an earlier one from the same slot was abandoned for lack of room.
func (in *intake) snapshot(identity uint64) *arrival {
	a := in.unfinished[walker.Slot(identity)]
	if a == nil || a.header.Identity != identity {
		a = arrivals.Get().(*arrival)
		a.header.Identity = identity
		in.unfinished[walker.Slot(identity)] = a
	}
	return a
}

func (in *intake) Memory(identity, address uint64, bytes []byte) {
	a := in.snapshot(identity)
	from := len(a.bytes)
	a.bytes = append(a.bytes, bytes...)
	if n := len(a.pieces) - 1; n >= 0 && a.pieces[n].address+uint64(from-a.pieces[n].from) == address {
		a.pieces[n].to = len(a.bytes)
	} else {
		a.pieces = append(a.pieces, piece{address, from, len(a.bytes)})
	}
}

func (in *intake) Framed(identity uint64, addresses []uint64) {
	a := in.snapshot(identity)
	a.framed = append(a.framed, addresses...)
}

func (in *intake) Registers(start *walker.Start, returns []walker.PendingReturn) {
	a := in.snapshot(start.Identity)
	a.start, a.returns = *start, append(a.returns, returns...)
}

func (in *intake) Listed(identity uint64, frames []walker.Frame) {
	a := in.snapshot(identity)
	a.listed = append(a.listed, frames...)
}

func (in *intake) Runtime(header *walker.RuntimeHeader, bytes []byte) {
	in.queue = append(in.queue, &arrival{record: new(*header), bytes: slices.Clone(bytes)})
	in.queuedBytes += len(bytes) + 16*frameBytes
}

func (in *intake) Stack(header *walker.StackHeader, frames []walker.Frame) {
	var a *arrival
	if IsProvisional(header.Identity) && header.Outcome.HasSnapshot() {
		a = in.snapshot(header.Identity)
		delete(in.unfinished, walker.Slot(header.Identity))
	} else {
		a = arrivals.Get().(*arrival)
	}
	a.header, a.frames = *header, append(a.frames, frames...)
	a.orderPieces()
	in.queue = append(in.queue, a)
	in.queuedBytes += cap(a.bytes) + (len(frames)+len(a.listed)+16)*frameBytes
}

func (in *intake) close() error {
	if in == nil {
		return nil
	}
	close(in.taken)
	close(in.stop)
	in.running.Wait()
	return errors.Join(in.watch.Close(), in.reader.Close())
}
