package values

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sonde/runtime/internal/report"
)

type cgroupQuery struct {
	id     uint64
	filter string
}

// cgroupPath returns "hierarchy:path" for each mounted hierarchy that matches the filter and
// has a cgroup with the id. The unified hierarchy comes first.
func (d *Decoder) cgroupPath(id uint64, filter string) report.Value {
	return d.cgroups.get(cgroupQuery{id, filter}, func() (report.Value, int) {
		var unified, older []string
		mounts, _ := os.ReadFile("/proc/self/mounts") // without it, no hierarchy is known
		for line := range strings.Lines(string(mounts)) {
			fields := strings.Fields(line)
			switch root := fields[1]; fields[2] {
			case "cgroup2":
				unified = append(unified, findCgroup("unified", root, filter, id)...)
			case "cgroup":
				older = append(older, findCgroup(filepath.Base(root), root, filter, id)...)
			}
		}
		slices.Sort(older)
		path := strings.Join(slices.Compact(append(unified, older...)), ",")
		return report.CgroupPath(path), len(path)
	})
}

// findCgroup relies on a cgroup's id being the inode number of its folder.
func findCgroup(hierarchy, root, filter string, id uint64) (found []string) {
	if matches, _ := filepath.Match(filter, hierarchy); !matches && filter != "" {
		return nil
	}
	// Cgroups come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Sys().(*syscall.Stat_t).Ino == id {
			found = []string{hierarchy + ":" + filepath.Join("/", strings.TrimPrefix(path, root))}
			return fs.SkipAll
		}
		return nil
	})
	return found
}
