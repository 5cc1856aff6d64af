package probes

// Where the kernel would miscount a USDT's semaphore (see usdt.Miscount), one more uprobe goes on
// the first code that the file runs. It tells sonde, which writes the count that the kernel should
// have. From then on the kernel finds the right place, and lowers the count itself however sonde ends.
//
// The command of -c stops until that is done, if it has one thread. Any other process runs on,
// since its parent would see a stop, and a system call of another thread might fail with EINTR.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/ring"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/scope"
	"sonde/usym/procfs"
	"sonde/usym/usdt"
)

// A correction is what one file needs.
type correction struct {
	target probe.Target
	// first and offset place its first code.
	first, offset uint64
	counts        []usdt.Miscount
	reported      bool
}

// A loadRecord tells that a process has run that code.
type loadRecord struct {
	Address                  uint64
	PID, Correction, Stopped uint32
	_                        uint32
}

// A corrector serves the records of a run.
type corrector struct {
	buffer         *ebpf.Map
	wakeups        *os.File
	closing, ended chan struct{}

	mu          sync.Mutex
	corrections []*correction
}

func (u staticProbe) attach(j *job) error {
	var corrections []*correction
	sites := map[*Binary][]usdt.Site{}
	for _, target := range j.Targets {
		at := siteOf(target)
		if at.note.Semaphore != 0 && sites[at.binary] == nil {
			sites[at.binary], _ = usdt.Sites(at.binary.File) // They have been read before.
		}
		m, wrong := at.note.Miscounted(sites[at.binary])
		if !wrong {
			continue
		}
		i := slices.IndexFunc(corrections, func(c *correction) bool { return BinaryOf(c.target) == at.binary })
		if i < 0 {
			i, corrections = len(corrections), append(corrections, &correction{target: target})
		}
		corrections[i].counts = append(corrections[i].counts, m)
	}
	for _, c := range corrections {
		if err := u.correct(*j, c); err != nil {
			u.warnOnce(fmt.Sprint("semaphore ", c.target.Span), diag.Warnf(c.target.Span,
				"%s will be enabled only in processes that already run, because of how its file was linked: %v", c.target, err))
		}
	}
	return u.uprobe.attach(j)
}

// correct attaches the uprobe of a correction.
func (u staticProbe) correct(j job, c *correction) (err error) {
	binary := BinaryOf(c.target)
	if c.first = binary.FirstCode(); !binary.IsCode(c.first) {
		return errors.New("it has no code that runs when it is loaded")
	}
	c.offset, _ = binary.Offset(c.first)
	if u.corrector == nil {
		if u.corrector, err = startCorrector(u.Warn); err != nil {
			return err
		}
	}
	u.corrector.mu.Lock()
	index := len(u.corrector.corrections)
	u.corrector.corrections = append(u.corrector.corrections, c)
	u.corrector.mu.Unlock()
	code, err := u.tellOfLoad(index)
	if err != nil {
		return err
	}
	hook := c.target
	hook.Detail = site{binary: binary, host: binary, offset: c.offset}
	j.repeats, j.Program = true, Program{Targets: []probe.Target{hook}, Load: func(shape ebpf.ProgramSpec, _ int) (*ebpf.Program, error) {
		shape.Name, shape.License, shape.Instructions = "sonde_semaphore", "GPL", slices.Clone(code)
		return ebpf.NewProgram(&shape)
	}}
	return u.uprobe.attach(&j)
}

// tellOfLoad returns a program that sends a loadRecord.
func (s *Set) tellOfLoad(correction int) (asm.Instructions, error) {
	const size, send = 24, "send"
	const address, pid, index, stopped, scratch = -size, -size + 8, -size + 12, -size + 16, -size - 8
	readField := func(offset uint32, size int32) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Reg(asm.R3, asm.R0), asm.Add.Imm(asm.R3, int32(offset)),
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, scratch), asm.Mov.Imm(asm.R2, size),
			asm.FnProbeReadKernel.Call(),
		}
	}
	var stop asm.Instructions
	if s.Command != "" {
		signal, noSignal := s.Types.Offset("task_struct", "signal")
		threads, noThreads := s.Types.Offset("signal_struct", "nr_threads")
		if stop = (asm.Instructions{asm.JNE.Imm(asm.R0, int32(s.PID), send)}); noSignal == nil && noThreads == nil {
			stop = slices.Concat(stop,
				asm.Instructions{asm.FnGetCurrentTask.Call()}, readField(signal, 8),
				asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, scratch, asm.DWord)}, readField(threads, 4),
				asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, scratch, asm.Word), asm.JNE.Imm(asm.R0, 1, send)})
		}
		stop = append(stop, asm.Mov.Imm(asm.R1, int32(unix.SIGSTOP)), asm.FnSendSignal.Call(), asm.StoreImm(asm.RFP, stopped, 1, asm.Word))
	}
	readID, err := scope.ReadProcessID()
	return slices.Concat(asm.Instructions{asm.LoadMem(asm.R6, asm.R1, instructionPointer, asm.DWord)}, readID, asm.Instructions{
		asm.StoreMem(asm.RFP, address, asm.R6, asm.DWord),
		asm.StoreMem(asm.RFP, pid, asm.R0, asm.Word),
		asm.StoreImm(asm.RFP, index, int64(correction), asm.Word),
		asm.StoreImm(asm.RFP, stopped, 0, asm.Word),
		asm.StoreImm(asm.RFP, stopped+4, 0, asm.Word),
	}, stop, asm.Instructions{
		asm.LoadMapPtr(asm.R1, s.corrector.buffer.FD()).WithSymbol(send),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, address),
		asm.Mov.Imm(asm.R3, size),
		asm.Mov.Imm(asm.R4, unix.BPF_RB_FORCE_WAKEUP),
		asm.FnRingbufOutput.Call(),
		asm.Mov.Imm(asm.R0, 0),
		asm.Return(),
	}), err
}

func startCorrector(warn func(*diag.Diagnostic)) (*corrector, error) {
	buffer, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sonde_semaphore", Type: ebpf.RingBuf, MaxEntries: 256 << 10})
	if err != nil {
		return nil, err
	}
	reader, err := ring.Open(buffer)
	if err != nil {
		return nil, errors.Join(err, buffer.Close())
	}
	c, wake := &corrector{buffer: buffer, closing: make(chan struct{}), ended: make(chan struct{})}, make(chan struct{}, 1)
	if c.wakeups, err = ring.Watch(buffer.FD(), wake); err != nil {
		return nil, errors.Join(err, reader.Close(), buffer.Close())
	}
	go func() {
		defer close(c.ended)
		defer reader.Close()
		for more := true; more; {
			select {
			case <-wake:
			case <-c.closing:
				more = false
			}
			reader.Drain(func(record []byte) { c.serve(record, warn) })
		}
	}()
	return c, nil
}

func (c *corrector) serve(record []byte, warn func(*diag.Diagnostic)) {
	var r loadRecord
	_, _ = binary.Decode(record, binary.NativeEndian, &r) // It has that size.
	c.mu.Lock()
	file := c.corrections[r.Correction]
	c.mu.Unlock()
	raised, err := file.apply(int(r.PID), r.Address)
	if r.Stopped != 0 {
		_ = unix.Kill(int(r.PID), unix.SIGCONT) // It fails only if the command has ended.
	}
	if !file.reported && (err != nil || raised && r.Stopped == 0) {
		file.reported = true
		when := "in the first moment after"
		if err != nil {
			when = fmt.Sprintf("(%v) after", err)
		}
		warn(diag.Warnf(file.target.Span, "Missed any events of %s %s process %d loaded its file, and may in later processes too", file.target, when, r.PID).
			Hintf("the kernel misplaces a semaphore while a file that lld or mold has linked is loading; start the program with -c, or before sonde"))
	}
}

// apply raises the counts that are too low, in a process that has run the file's first code at an address.
// It reports whether a probe was disabled until then.
func (c *correction) apply(pid int, address uint64) (raised bool, err error) {
	// The descriptor stays with this address space, so an exec after the check cannot misdirect the write.
	memory, err := os.OpenFile(procfs.Folder(procfs.LiveThread(pid))+"/mem", os.O_RDWR, 0)
	if errors.Is(err, os.ErrPermission) {
		return false, errors.New("sonde may not write to its memory")
	} else if err != nil {
		return true, nil // It has ended.
	}
	defer memory.Close()
	_, regions := procfs.Maps(pid)
	inodeAt := func(address, offset uint64) uint64 {
		for _, r := range regions {
			if r.Start <= address && address < r.End && address-r.Start+r.Offset == BinaryOf(c.target).Start+offset {
				return r.Inode
			}
		}
		return 0
	}
	for _, m := range c.counts {
		at, count := address-c.first+m.Address, make([]byte, 2)
		if inode := inodeAt(address, c.offset); inode == 0 || inodeAt(at, m.Offset) != inode {
			return true, nil // The file has gone again.
		}
		if _, err := memory.ReadAt(count, int64(at)); err == nil && int(binary.NativeEndian.Uint16(count)) < m.Count {
			raised = raised || binary.NativeEndian.Uint16(count) == 0
			_, _ = memory.WriteAt(binary.NativeEndian.AppendUint16(nil, uint16(m.Count)), int64(at)) // It fails only if the process has just ended.
		}
	}
	return raised, nil
}

// close serves the last records.
func (c *corrector) close() {
	if c != nil {
		close(c.closing)
		<-c.ended
		c.wakeups.Close()
		c.buffer.Close()
	}
}
