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
	const exiting, killed = 0x4, 0x400 // PF_EXITING and PF_SIGNALED
	field := readStat(thread)
	flags, exists := field(taskFlags)
	pending, _ := field(pendingSignals)
	return exists && flags&(exiting|killed) == 0 && pending&(1<<(unix.SIGKILL-1)) == 0
}
