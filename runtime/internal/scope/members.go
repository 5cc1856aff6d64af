package scope

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sonde/usym/procfs"
)

// Family returns some processes and their present descendants.
func Family(pids []int) []int {
	listed := make(processSet, processIDs/8)
	markFamily(pids, listed)
	return slices.DeleteFunc(procfs.Processes(), func(pid int) bool { return !listed.has(pid) })
}

// ProcessesIn returns the processes that are now in a cgroup, or in those below it.
func ProcessesIn(folder string) []int { return listedUnder(folder, "cgroup.procs") }

// listedUnder returns the ids in all files of one name.
func listedUnder(folder, name string) (ids []int) {
	_ = filepath.WalkDir(folder+"/", func(path string, entry fs.DirEntry, err error) error { // Cgroups come and go.
		if err == nil && entry.Name() == name {
			list, _ := os.ReadFile(path)
			for field := range strings.FieldsSeq(string(list)) {
				id, _ := strconv.Atoi(field)
				ids = append(ids, id)
			}
		}
		return nil
	})
	return ids
}
