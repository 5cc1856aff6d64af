// Package procfs reads what /proc says of processes' mappings.
package procfs

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sonde/usym/guarded"
)

const (
	// VDSO is the name of the vDSO's mapping.
	VDSO = "[vdso]"
	// Deleted ends the path of a file that has been unlinked.
	Deleted = " (deleted)"
)

// Region is one line of a maps file.
type Region struct {
	Start, End, Offset uint64
	Device, Inode      uint64
	Executable, Shared bool
	Path               string
}

// Holds reports whether an address lies in the region.
func (r Region) Holds(address uint64) bool { return r.Start <= address && address < r.End }

// Processes lists the ids of all processes.
func Processes() []int { return numbersIn(mount()) }

// Exists reports whether any thread of a process is left, a zombie included.
func Exists(pid int) bool { return !errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

// Root returns the path of a process's root folder.
func Root(pid int) string { return Folder(pid) + "/root" }

// Folder returns the path of a process's folder.
func Folder(pid int) string { return mount() + "/" + strconv.Itoa(pid) }

// mount returns where the processes of sonde's own pid namespace are. If /proc
// belongs to an outer one, as under a plain "unshare -pf", its numbers are those
// of other processes, so a private mount takes its place.
var mount = sync.OnceValue(func() string {
	if self, _ := os.Readlink("/proc/self"); self == strconv.Itoa(os.Getpid()) {
		return "/proc"
	}
	const nowhere = "/proc/self/fd/-1"
	context, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nowhere
	}
	defer unix.Close(context)
	if unix.FsconfigCreate(context) != nil {
		return nowhere
	}
	fd, _ := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0) // -1 on failure
	return "/proc/self/fd/" + strconv.Itoa(fd)
})

// MappedFile returns the path that opens the file behind a mapping.
func MappedFile(thread int, start, end uint64) string {
	return fmt.Sprintf("%s/map_files/%x-%x", Folder(thread), start, end)
}

// Maps returns a process's mappings, and the thread through which they were
// read: a main thread that has exited shows none. A kernel thread and a process
// that has gone have none.
func Maps(pid int) (thread int, regions []Region) {
	regions, err := readMaps(Folder(pid))
	if err != nil || len(regions) > 0 {
		return pid, regions
	}
	for _, thread := range Threads(pid) {
		if thread == pid {
			continue
		}
		if regions, _ := readMaps(Folder(thread)); len(regions) > 0 {
			return thread, regions
		}
	}
	return pid, nil
}

// OwnMaps returns sonde's mappings, also when /proc belongs to an outer pid namespace.
func OwnMaps() []Region {
	regions, _ := readMaps("/proc/self")
	return regions
}

func readMaps(folder string) ([]Region, error) {
	text, err := readText(folder + "/maps")
	return parseMaps(text), err
}

// readText waits for a process that is in execve, or is changing its mappings, only so long.
// It takes far fewer system calls than os.ReadFile, which starts small. They are most of the
// start-up time on a machine with many processes.
func readText(path string) (string, error) {
	return guarded.Call(func() (string, error) {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", err
		}
		defer unix.Close(fd)
		var text strings.Builder
		buffer := buffers.Get().(*readBuffer)
		defer buffers.Put(buffer)
		for {
			n, err := unix.Read(fd, buffer[:])
			if n <= 0 {
				return text.String(), err
			}
			text.Write(buffer[:n])
		}
	})
}

type readBuffer [8 << 10]byte

// buffers spare each new goroutine the growing of its stack.
var buffers = sync.Pool{New: func() any { return new(readBuffer) }}

// Program returns the path of the file that a process or thread has executed, or "" if it has gone.
func Program(thread int) string {
	read := func(thread int) (string, error) {
		return guarded.Call(func() (string, error) { return os.Readlink(Folder(thread) + "/exe") })
	}
	path, err := read(thread)
	if errors.Is(err, os.ErrNotExist) {
		path, _ = read(LiveThread(thread))
	}
	return path
}

// Arguments returns a process's command line.
func Arguments(pid int) []string {
	text, _ := readText(Folder(pid) + "/cmdline")
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

func numbersIn(folder string) []int {
	file, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// parseMaps reads lines of the form "START-END PERMS OFFSET MAJOR:MINOR INODE PATH".
func parseMaps(text string) []Region {
	regions := make([]Region, 0, strings.Count(text, "\n"))
	for line := range strings.Lines(text) {
		field := func(end string) (text string) {
			text, line, _ = strings.Cut(line, end)
			return text
		}
		number := func(end string, base int) uint64 {
			n, _ := strconv.ParseUint(field(end), base, 64)
			return n
		}
		r := Region{Start: number("-", 16), End: number(" ", 16)}
		access := field(" ")
		r.Executable, r.Shared = strings.Contains(access, "x"), strings.Contains(access, "s")
		r.Offset = number(" ", 16)
		r.Device = unix.Mkdev(uint32(number(":", 16)), uint32(number(" ", 16)))
		r.Inode = number(" ", 10)
		r.Path = strings.ReplaceAll(strings.TrimLeft(field("\n"), " "), `\012`, "\n")
		if r.Start < r.End {
			regions = append(regions, r)
		}
	}
	return regions
}
