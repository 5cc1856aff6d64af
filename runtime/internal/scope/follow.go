package scope

// A family is tracked in two tables with a place for every possible process id, so they
// cannot fill up. A program on the kernel's fork path writes a verdict in "born" for each new
// process, which also erases the one left by an earlier holder of its id. A process with no
// verdict is older than the run, and user space has set its bit in "listed" if it belongs.
//
// While user space is still reading /proc, the child of a non-member gets no verdict, since its
// parent may yet turn out to belong. The program takes a non-member's verdict from born[0],
// which no process owns, and user space fills that in when it has finished.

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"sonde/bpf/ktypes"
	"sonde/usym/procfs"
)

// processIDs is the kernel's PID_MAX_LIMIT.
const processIDs = 1 << 22

// The verdicts. Zero is none.
const (
	member    = 1
	nonMember = 2
)

// OnlyFamily admits some processes and all their descendants, present and future.
func (f *Filter) OnlyFamily(pids []int, kernel *ktypes.Kernel) error {
	var tables [2]*ebpf.Map
	var bytes [2][]byte
	for i, size := range []int{processIDs, processIDs / 8} {
		spec := ebpf.MapSpec{Name: "sonde_family", Type: ebpf.Array, ValueSize: uint32(size), Flags: unix.BPF_F_MMAPABLE}
		var err error
		if tables[i], err = f.newArray(spec); err != nil {
			return err
		}
		if bytes[i], err = unix.Mmap(tables[i].FD(), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
			return err
		}
		defer unix.Munmap(bytes[i]) //nolint:errcheck // It fails only for a range that is not mapped.
	}
	born, listed := tables[0], tables[1]
	verdict, err := readVerdict(born, listed)
	if err != nil {
		return err
	}
	if err := f.watchForks(verdict, born, kernel); err != nil {
		return fmt.Errorf("following forks: %w", err)
	}
	markFamily(pids, bytes[1])
	bytes[0][0] = nonMember
	f.onlyThreadsOfFamily(born, listed)
	f.tests = append(append(f.tests, verdict...), asm.JNE.Imm(asm.R0, member, Skip))
	return nil
}

// A processSet has a bit for each process id.
type processSet []byte

func (s processSet) add(pid int)      { s[pid/8] |= 1 << (pid % 8) }
func (s processSet) has(pid int) bool { return s[pid/8]&(1<<(pid%8)) != 0 }

// markFamily repeats until a pass finds nobody new, as a child's id can be below its parent's.
func markFamily(pids []int, listed processSet) {
	for _, pid := range pids {
		listed.add(pid)
	}
	for found := true; found; {
		found = false
		for _, pid := range procfs.Processes() {
			if listed.has(pid) {
				continue
			}
			if parent, err := procfs.Status(pid, "PPid"); err == nil && listed.has(parent[0]) {
				listed.add(pid)
				found = true
			}
		}
	}
}

// entry leaves in R1 the address of the table's byte at the index in R0.
func entry(table *ebpf.Map) asm.Instructions {
	return asm.Instructions{
		asm.And.Imm(asm.R0, int32(table.ValueSize()-1)),
		asm.LoadMapValue(asm.R1, table.FD(), 0),
		asm.Add.Reg(asm.R1, asm.R0),
	}
}

// readVerdict returns instructions that leave member in R0 if the current process is one.
// The index of born is the id in the outermost namespace, and that of listed the one in sonde's.
func readVerdict(born, listed *ebpf.Map) (asm.Instructions, error) {
	const known = "scope_known"
	readOwnID, err := readProcessID(self)
	return slices.Concat(
		readGlobalID(), entry(born),
		asm.Instructions{asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte), asm.JNE.Imm(asm.R0, 0, known)},
		readOwnID,
		asm.Instructions{asm.Mov.Reg(asm.R2, asm.R0), asm.And.Imm(asm.R2, 7), asm.RSh.Imm(asm.R0, 3)},
		entry(listed),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte),
			asm.RSh.Reg(asm.R0, asm.R2),
			asm.And.Imm(asm.R0, member),
			asm.Mov.Reg(asm.R0, asm.R0).WithSymbol(known),
		},
	), err
}

// watchForks attaches to sched_wakeup_new, which runs in the parent before the new task can, and
// with interrupts off. At the tracepoints of fork itself the program could be preempted. The
// kernel would skip it for other forks meanwhile, which would get the verdicts of earlier processes.
// It takes the task's own id, so a thread's verdict goes where no process looks.
func (f *Filter) watchForks(verdict asm.Instructions, born *ebpf.Map, kernel *ktypes.Kernel) error {
	const decided = "scope_decided"
	idOffset, err := kernel.TaskIDOffset()
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "sonde_follow", Type: ebpf.RawTracepoint, License: "GPL", Instructions: slices.Concat(
		asm.Instructions{asm.LoadMem(asm.R6, asm.R1, 0, asm.DWord)},
		verdict,
		asm.Instructions{
			asm.Mov.Reg(asm.R7, asm.R0),
			asm.JEq.Imm(asm.R7, member, decided),
			asm.LoadMapValue(asm.R7, born.FD(), 0),
			asm.LoadMem(asm.R7, asm.R7, 0, asm.Byte),
			asm.Mov.Reg(asm.R1, asm.RFP).WithSymbol(decided),
			asm.Add.Imm(asm.R1, -4),
			asm.Mov.Imm(asm.R2, 4),
			asm.Mov.Reg(asm.R3, asm.R6),
			asm.Add.Imm(asm.R3, int32(idOffset)),
			asm.FnProbeReadKernel.Call(),
			asm.LoadMem(asm.R0, asm.RFP, -4, asm.Word),
		},
		entry(born),
		asm.Instructions{asm.StoreMem(asm.R1, 0, asm.R7, asm.Byte), asm.Mov.Imm(asm.R0, 0), asm.Return()},
	)})
	if err != nil {
		return err
	}
	defer program.Close()
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "sched_wakeup_new", Program: program})
	if err == nil {
		f.closers = append(f.closers, attached)
	}
	return err
}
