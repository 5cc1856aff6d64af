package elffile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"sonde/usym/procfs"
)

// OpenMapped opens each ELF file that the processes have mapped as code, deleted
// ones too. Their paths are those that /proc shows.
func OpenMapped(pids ...int) []*File {
	type identity struct {
		device, inode uint64
		path          string // as subvolumes of one device repeat inode numbers
	}
	var files []*File
	seen := map[identity]bool{}
	for _, pid := range pids {
		thread, regions := procfs.Maps(pid)
		for _, r := range regions {
			id := identity{r.Device, r.Inode, r.Path}
			if !r.Executable || r.Inode == 0 || seen[id] {
				continue
			}
			if f, err := OpenRegion(thread, r); err == nil {
				seen[id], files = true, append(files, f)
			}
		}
	}
	return files
}

// OpenMappedAt opens the file whose code a process has at an address, and returns the offset of that code.
func OpenMappedAt(pid int, address uint64) (f *File, offset uint64, err error) {
	thread, regions := procfs.Maps(pid)
	for _, r := range regions {
		if r.Executable && r.Inode != 0 && r.Holds(address) {
			f, err = OpenRegion(thread, r)
			return f, address - r.Start + r.Offset, err
		}
	}
	return nil, 0, fs.ErrNotExist
}

// OpenRegion opens the file that a thread has mapped. If the mapping has gone, the file may still be at its path.
func OpenRegion(thread int, r procfs.Region) (*File, error) {
	f, err := openIfMapped(nil, procfs.MappedFile(thread, r.Start, r.End), r, true)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) { // map_files needs CAP_SYS_ADMIN.
		view, _ := OpenView(thread)
		if f, err = openIfMapped(view, r.Path, r, false); err != nil && view != nil {
			f, err = openIfMapped(nil, r.Path, r, false)
		}
		view.Close()
	}
	if err != nil {
		return nil, err
	}
	f.Path, f.View = strings.TrimSuffix(r.Path, procfs.Deleted), nil
	return f, nil
}

// openIfMapped refuses what the process may have put in the file's place. On a stacked file system a
// mapping may show another inode than its file, so for the kernel's own link the name will do.
func openIfMapped(view *View, path string, r procfs.Region, isLink bool) (*File, error) {
	f, err := view.Open(path)
	if err != nil || f.Stat().Ino == r.Inode {
		return f, err
	}
	if name, _ := os.Readlink(f.KernelPath()); isLink && strings.HasSuffix(name, r.Path) {
		return f, nil
	}
	f.Close()
	return nil, fs.ErrNotExist
}

// Reopen opens the ELF file behind a descriptor.
func Reopen(file *os.File) (*File, error) {
	link := fmt.Sprint("/proc/self/fd/", file.Fd())
	f, err := Open(link)
	if err == nil {
		path, _ := os.Readlink(link)
		f.Path = strings.TrimSuffix(path, procfs.Deleted)
	}
	return f, err
}
