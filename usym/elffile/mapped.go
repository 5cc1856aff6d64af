package elffile

import (
	"strings"

	"sonde/usym/procfs"
)

// OpenMapped opens each ELF file that a process has mapped as code, deleted
// ones too. Their paths are those that /proc shows.
func OpenMapped(pid int) []*File {
	type identity struct{ device, inode uint64 }
	var files []*File
	seen := map[identity]bool{}
	thread, regions := procfs.Maps(pid)
	for _, r := range regions {
		if !r.Executable || r.Inode == 0 || seen[identity{r.Device, r.Inode}] {
			continue
		}
		seen[identity{r.Device, r.Inode}] = true
		f, err := Open(procfs.MappedFile(thread, r.Start, r.End))
		if err != nil {
			// map_files needs CAP_SYS_ADMIN.
			if f, err = Open(procfs.Root(thread) + r.Path); err != nil {
				continue
			}
		}
		f.Path = strings.TrimSuffix(r.Path, procfs.Deleted)
		files = append(files, f)
	}
	return files
}
