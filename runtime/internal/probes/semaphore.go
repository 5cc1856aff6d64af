package probes

// Where the kernel would miscount a USDT's semaphore (see usdt.Miscount), a request probe goes on the first
// code that the file runs, and sonde writes the count that the kernel should have. From then on
// the kernel finds the right place, and lowers the count itself however sonde ends.
//
// Before Linux 6.0 no thread can wait there. The command of -c is stopped instead, since no other
// parent sees that, and any other process runs on.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/routines"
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
}

func (u staticProbe) attach(j *job) error {
	if j.Targets[0].Breakpoint.FaultsIn { // The block's own program sees to the semaphores.
		return u.uprobe.attach(j)
	}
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

// correct attaches the request probe of a correction.
func (u staticProbe) correct(j job, c *correction) error {
	binary := BinaryOf(c.target)
	if c.first = binary.FirstCode(); !binary.IsCode(c.first) {
		return errors.New("it has no code that runs when it is loaded")
	}
	c.offset, _ = binary.Offset(c.first)
	code, err := scope.ReadProcessID()
	if err != nil {
		return err
	}
	if code = append(code, asm.Mov.Reg(asm.R7, asm.R0)); u.Command != "" && !u.Features.Has(features.SleepableUprobes) {
		code = append(code, u.stopCommand()...)
	}
	hook := c.target
	hook.Detail = site{binary: binary, host: binary, offset: c.offset}
	return u.attachRequestProbe(j, []probe.Target{hook}, code, func(request routines.Request) { u.serve(c, request) })
}

// stopCommand returns code that stops the process in R7 if it is the command, and then leaves 1 in R8. A command with
// several threads runs on, since a system call of another might fail with EINTR.
func (s *Set) stopCommand() asm.Instructions {
	const done, scratch = "stopped", -8
	readField := func(offset uint32, size asm.Size) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Reg(asm.R3, asm.R0), asm.Add.Imm(asm.R3, int32(offset)),
			asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, scratch), asm.Mov.Imm(asm.R2, int32(size.Sizeof())),
			asm.FnProbeReadKernel.Call(), asm.LoadMem(asm.R0, asm.RFP, scratch, size),
		}
	}
	signal, noSignal := s.Types.Offset("task_struct", "signal")
	threads, noThreads := s.Types.Offset("signal_struct", "nr_threads")
	if noSignal != nil || noThreads != nil {
		return nil
	}
	return slices.Concat(
		asm.Instructions{asm.JNE.Imm(asm.R7, int32(s.PID), done), asm.FnGetCurrentTask.Call()},
		readField(signal, asm.DWord), readField(threads, asm.Word),
		asm.Instructions{
			asm.JNE.Imm(asm.R0, 1, done),
			asm.Mov.Imm(asm.R1, int32(unix.SIGSTOP)),
			asm.FnSendSignal.Call(),
			asm.Mov.Imm(asm.R8, 1),
			asm.Mov.Imm(asm.R0, 0).WithSymbol(done),
		})
}

func (u staticProbe) serve(c *correction, request routines.Request) {
	pid, stopped := int(request.Process), request.Calls != 0
	raised, err := c.apply(pid, request.ReturnAddress)
	if stopped {
		_ = unix.Kill(pid, unix.SIGCONT) // It fails only if the command has ended.
	}
	if err == nil && (!raised || stopped || u.isWaiting(request)) {
		return
	}
	if _, again := u.lateSemaphores.LoadOrStore(c.target.String(), true); again {
		return
	}
	when := "in the first moment after"
	if err != nil {
		when = fmt.Sprintf("(%v) after", err)
	}
	u.Warn(diag.Warnf(c.target.Span, "Missed any events of %s %s process %d loaded its file, and may in later processes too", c.target, when, pid).
		Hintf("the kernel misplaces a semaphore while a file that lld or mold has linked is loading; start the program with -c, or before sonde"))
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
			if r.Holds(address) && address-r.Start+r.Offset == BinaryOf(c.target).Start+offset {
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
