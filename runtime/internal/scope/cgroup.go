package scope

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// IsCgroup reports whether a path is in the version 2 cgroup tree.
func IsCgroup(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// CgroupRoot returns the folder of the version 2 tree under a root folder, which is "" for sonde's own.
func CgroupRoot(under string) (string, error) {
	places := []string{under + "/sys/fs/cgroup", under + "/sys/fs/cgroup/unified"}
	if i := slices.IndexFunc(places, IsCgroup); i >= 0 {
		return places[i], nil
	}
	return "", errors.New("no version 2 cgroups are mounted under /sys/fs/cgroup")
}

// FindCgroup returns the folder of a cgroup, given that or the path that /proc/PID/cgroup shows.
func FindCgroup(path string) (string, error) {
	if IsCgroup(path) {
		return path, nil
	}
	root, err := CgroupRoot("")
	if err == nil && !IsCgroup(filepath.Join(root, path)) {
		err = fmt.Errorf("%s is not a version 2 cgroup", path)
	}
	return filepath.Join(root, path), err
}

// OnlyCgroup admits the processes in the cgroup of a folder, and in those below it. If the
// folder is removed and made again, it goes on with the new cgroup, and tells warnf.
func (f *Filter) OnlyCgroup(path string, warnf func(format string, args ...any)) error {
	groups, err := f.newArray(ebpf.MapSpec{Name: "sonde_cgroup", Type: ebpf.CGroupArray, ValueSize: 4})
	if err != nil {
		return err
	}
	id, err := f.newArray(ebpf.MapSpec{Name: "sonde_cgroup_id", Type: ebpf.Array, ValueSize: 8})
	if err != nil {
		return err
	}
	f.onlyThreadsOfCgroups(func() []string { return []string{path} })
	f.sleepable = &Filter{tests: slices.Concat(f.tests, belowCgroup(id))}
	f.tests = append(f.tests,
		asm.LoadMapPtr(asm.R1, groups.FD()),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnCurrentTaskUnderCgroup.Call(),
		asm.JNE.Imm(asm.R0, 1, Skip),
	)
	choose := func() error {
		folder, err := os.OpenFile(path, unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer folder.Close()
		var stat unix.Stat_t
		if err := unix.Fstat(int(folder.Fd()), &stat); err != nil {
			return err
		}
		return errors.Join(groups.Put(uint32(0), uint32(folder.Fd())), id.Put(uint32(0), stat.Ino))
	}
	watch, err := watchFolder(path, func() {
		if choose() == nil { // Or else it has gone again.
			warnf("%s was made anew and is traced again; its first instant may be missing", path)
		}
	})
	if err != nil {
		warnf("%s will not be traced again after a restart: %v", path, err)
	} else {
		f.closers = slices.Insert(f.closers, 0, io.Closer(watch)) // It ends before the map does.
	}
	return choose()
}

// OnlyCgroups admits the processes whose own cgroup's id is in the map chosen. For one that is in
// pending instead, it adds one to the row. folders lists the chosen ones.
func (f *Filter) OnlyCgroups(chosen, pending *ebpf.Map, folders func() []string) {
	const found = "scope_container"
	lookUp := func(m *ebpf.Map) asm.Instructions {
		return asm.Instructions{asm.LoadMapPtr(asm.R1, m.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -8), asm.FnMapLookupElem.Call()}
	}
	f.onlyThreadsOfCgroups(folders)
	isChosen := slices.Concat(f.tests, asm.Instructions{asm.FnGetCurrentCgroupId.Call(), asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord)}, lookUp(chosen))
	f.uncounted = append(slices.Clip(isChosen), asm.JEq.Imm(asm.R0, 0, Skip))
	f.tests = slices.Concat(isChosen, asm.Instructions{asm.JNE.Imm(asm.R0, 0, found)},
		lookUp(pending), asm.Instructions{
			asm.JEq.Imm(asm.R0, 0, Skip),
			asm.Mov.Imm(asm.R1, 1),
			asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),
			asm.Ja.Label(Skip),
			asm.Mov.Imm(asm.R0, 0).WithSymbol(found),
		})
}

// belowCgroup is the slower test for programs that sleep, which may have no map of cgroups. The map has the cgroup's id.
func belowCgroup(id *ebpf.Map) asm.Instructions {
	const maxLevels, next, below = 256, "scope_next_level", "scope_below"
	return asm.Instructions{
		asm.Mov.Imm(asm.R7, 0),
		asm.Mov.Reg(asm.R1, asm.R7).WithSymbol(next),
		asm.FnGetCurrentAncestorCgroupId.Call(),
		asm.JEq.Imm(asm.R0, 0, Skip),
		asm.LoadMapValue(asm.R1, id.FD(), 0),
		asm.LoadMem(asm.R1, asm.R1, 0, asm.DWord),
		asm.JEq.Reg(asm.R0, asm.R1, below),
		asm.Add.Imm(asm.R7, 1),
		asm.JLT.Imm(asm.R7, maxLevels, next),
		asm.Ja.Label(Skip),
		asm.Mov.Imm(asm.R0, 0).WithSymbol(below),
	}
}

// Sleepable returns the same filter, for a program that may sleep.
func (f *Filter) Sleepable() *Filter { return cmp.Or(f.sleepable, f) }

// FindUnit returns the folder of a running systemd unit's cgroup, which has its name.
// The one nearest the root wins over those of containers and of users' own managers.
func FindUnit(name string) (string, error) {
	root, err := CgroupRoot("")
	if err != nil {
		return "", err
	}
	found := ""
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // Cgroups come and go.
		if err == nil && entry.IsDir() && (entry.Name() == name || entry.Name() == name+".service") &&
			(found == "" || strings.Count(path, "/") < strings.Count(found, "/")) {
			found = path
		}
		return nil
	})
	if found == "" {
		return "", fmt.Errorf("unit %s is not running: it has no cgroup under %s", name, root)
	}
	return found, nil
}
