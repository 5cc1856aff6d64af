package scope

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sonde/lang/probe"
	"sonde/usym/procfs"
)

// Family returns some processes and their present descendants.
func Family(pids []int) []int {
	listed := make(processSet, processIDs/8)
	markFamily(pids, listed)
	return slices.DeleteFunc(procfs.Processes(), func(pid int) bool { return !listed.has(pid) })
}

// ProcessesIn returns the processes that are now in some cgroups, or in those below them.
func ProcessesIn(folders []string) []int { return listedUnder(folders, "cgroup.procs") }

// listedUnder returns the ids in all files of one name.
func listedUnder(folders []string, name string) (ids []int) {
	for _, folder := range folders {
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
	}
	return ids
}

// ProcessesNamed returns the live processes, but for sonde, whose name, program or first argument fits a pattern.
func ProcessesNamed(pattern string) []int {
	return slices.DeleteFunc(procfs.Processes(), func(pid int) bool {
		return pid == os.Getpid() || !procfs.IsLive(procfs.LiveThread(pid)) || !goesBy(pid, pattern)
	})
}

func goesBy(pid int, pattern string) bool {
	text, _ := os.ReadFile(procfs.Folder(pid) + "/comm") // It may have ended.
	comm, arguments := strings.TrimSuffix(string(text), "\n"), procfs.Arguments(pid)
	names := []string{comm, filepath.Base(strings.TrimSuffix(procfs.Program(pid), procfs.Deleted)), filepath.Base(arguments[0])}
	for _, argument := range arguments[1:] { // A script's whole name is only there.
		if len(comm) == commLength && strings.HasPrefix(filepath.Base(argument), comm) {
			names = append(names, filepath.Base(argument))
		}
	}
	return slices.ContainsFunc(names, func(name string) bool { return name != "." && probe.Match(pattern, name) })
}

// commLength is where the kernel cuts a thread's name.
const commLength = 15
