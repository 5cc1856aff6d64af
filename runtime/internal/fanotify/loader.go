package fanotify

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"sonde/usym/procfs"
)

// isLoading reports whether a waiting thread may be opening a file in order to map it: whether
// its system call was made by the dynamic loader. So cp and tar wait for no rules, and push out none.
func isLoading(thread int) bool {
	base, call := loaderBase(thread), callAddress(thread)
	if base == 0 || call == 0 {
		return true // A static program has its loader built in.
	}
	_, regions := procfs.Maps(thread)
	inodeAt := func(address uint64) uint64 {
		if i := slices.IndexFunc(regions, func(r procfs.Region) bool { return r.Holds(address) }); i >= 0 {
			return regions[i].Inode
		}
		return 0
	}
	return inodeAt(base) == inodeAt(call)
}

// loaderBase returns where the kernel mapped a thread's dynamic loader, or 0.
func loaderBase(thread int) uint64 {
	const atBase, entrySize = 7, 16
	vector, _ := os.ReadFile(procfs.Folder(thread) + "/auxv")
	for ; len(vector) >= entrySize; vector = vector[entrySize:] {
		if binary.NativeEndian.Uint64(vector) == atBase {
			return binary.NativeEndian.Uint64(vector[entrySize/2:])
		}
	}
	return 0
}

// callAddress returns the place of a thread's system call, or 0. The kernel tells it only once
// the thread sleeps, which may be just after sonde has heard of it.
func callAddress(thread int) uint64 {
	const tries, pause = 4, 50 * time.Microsecond
	for range tries {
		text, _ := os.ReadFile(procfs.Folder(thread) + "/syscall")
		if line := strings.TrimSpace(string(text)); line != "running" {
			address, _ := strconv.ParseUint(line[strings.LastIndexByte(line, ' ')+1:], 0, 64)
			return address
		}
		time.Sleep(pause)
	}
	return 0
}
