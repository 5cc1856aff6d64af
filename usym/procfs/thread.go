package procfs

import "golang.org/x/sys/unix"

// Threads lists the ids of a process's threads.
func Threads(pid int) []int { return numbersIn(Folder(pid) + "/task") }

// LiveThread returns a thread of a process that is not ending, the main one if it can, or else pid.
// Once the main thread has ended, the process's own folder shows no root, program or memory.
func LiveThread(pid int) int {
	if IsLive(pid) {
		return pid
	}
	for _, thread := range Threads(pid) {
		if IsLive(thread) {
			return thread
		}
	}
	return pid
}

// IsLive reports whether a thread exists, and has neither begun to end nor been told to.
func IsLive(thread int) bool {
	const exiting = 0x4 // PF_EXITING
	field := readStat(thread)
	flags, exists := field(taskFlags)
	return exists && flags&exiting == 0 && !isKilled(field)
}

// WasKilled reports whether a thread ends by a signal, as it does at another's exit or exec.
func WasKilled(thread int) bool { return isKilled(readStat(thread)) }

func isKilled(field func(int) (uint64, bool)) bool {
	const signalled = 0x400 // PF_SIGNALED
	flags, _ := field(taskFlags)
	pending, _ := field(pendingSignals)
	return flags&signalled != 0 || pending&(1<<(unix.SIGKILL-1)) != 0
}
