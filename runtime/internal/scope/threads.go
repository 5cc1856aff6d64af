package scope

// A filter's instructions test the current task. A threads probe iterates over other tasks, so each
// test has a twin in user space.

import (
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// A ThreadTest takes a thread's ids in sonde's pid namespace, and its process's id in the outermost.
type ThreadTest = func(pid, tid, globalPID int) bool

// ThreadTest returns the filter as a function, which holds for one pass over the threads.
func (f *Filter) ThreadTest() ThreadTest {
	var tests []ThreadTest
	for _, prepare := range f.threadTests {
		tests = append(tests, prepare())
	}
	return func(pid, tid, globalPID int) bool {
		return !slices.ContainsFunc(tests, func(test ThreadTest) bool { return !test(pid, tid, globalPID) })
	}
}

func (f *Filter) onlyThreadsOfProcesses(pids []int) {
	f.threadTests = append(f.threadTests, func() ThreadTest {
		return func(pid, _, _ int) bool { return slices.Contains(pids, pid) }
	})
}

func (f *Filter) onlyThreadsOfFamily(born, listed *ebpf.Map) {
	f.threadTests = append(f.threadTests, func() ThreadTest {
		return func(pid, _, globalPID int) bool {
			if verdict := byteOf(born, globalPID); verdict != 0 {
				return verdict == member
			}
			return processSet{byteOf(listed, pid/8)}.has(pid % 8)
		}
	})
}

// byteOf maps one page, since the whole table would count as sonde's memory.
func byteOf(table *ebpf.Map, index int) byte {
	size := os.Getpagesize()
	page, err := unix.Mmap(table.FD(), int64(index-index%size), size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0
	}
	defer unix.Munmap(page) //nolint:errcheck // It fails only for a range that is not mapped.
	return page[index%size]
}

func (f *Filter) onlyThreadsOfCgroups(folders func() []string) {
	f.threadTests = append(f.threadTests, func() ThreadTest {
		members := map[int]bool{}
		for _, tid := range listedUnder(folders(), "cgroup.threads") {
			members[tid] = true
		}
		return func(_, tid, _ int) bool { return members[tid] }
	})
}
