package scope

import (
	"errors"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/usym/procfs"
)

// maxDeparted is how many members that have ended are remembered, and maxVerdicts how many cgroups.
const maxDeparted, maxVerdicts = 4096, 4096

// CgroupMembership returns a way to ask whether a process was in the cgroups of some folders at a recent time.
// For one that has ended since, a program has noted the filter's verdict as it left. The
// function is for one goroutine at a time.
func (f *Filter) CgroupMembership(folders func() []string) (func(pid int, time uint64) bool, error) {
	departed, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sonde_departed", Type: ebpf.LRUHash, KeySize: 4, ValueSize: 8, MaxEntries: maxDeparted})
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, departed)
	tests := f.tests
	if f.uncounted != nil {
		tests = f.uncounted
	}
	readID, err := readProcessID(self)
	err = errors.Join(err, f.OnEvent("sched_process_exit", "sonde_departed", slices.Concat(tests, readID, asm.Instructions{
		asm.StoreMem(asm.RFP, -4, asm.R0, asm.Word),
		asm.FnKtimeGetNs.Call(),
		asm.StoreMem(asm.RFP, -16, asm.R0, asm.DWord),
		asm.LoadMapPtr(asm.R1, departed.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -16),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnMapUpdateElem.Call(),
	})))
	verdicts := map[string]bool{}
	return func(pid int, time uint64) bool {
		place := cgroupsOf(pid)
		if verdict, known := verdicts[place]; known {
			return verdict
		}
		if place != "" {
			verdict := slices.Contains(ProcessesIn(folders()), pid)
			if procfs.IsLive(pid) && cgroupsOf(pid) == place {
				if len(verdicts) == maxVerdicts {
					clear(verdicts)
				}
				verdicts[place] = verdict
			}
			if verdict {
				return true
			}
		}
		var left uint64
		return departed.Lookup(uint32(pid), &left) == nil && left >= time
	}, err
}

func cgroupsOf(pid int) string {
	text, _ := os.ReadFile(procfs.Folder(pid) + "/cgroup")
	return string(text)
}
