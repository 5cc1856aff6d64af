package tests

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/rogpeppe/go-internal/testscript"
)

// An object is a BPF program or map, as a descriptor's fdinfo names it.
var object = regexp.MustCompile(`(?m)^(prog|map)_id:\s*(\d+)$`)

// objectsOf returns the ids of the programs and maps that a process holds.
func objectsOf(ts *testscript.TestScript, p *process) (programs []ebpf.ProgramID, maps []ebpf.MapID) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.pid))
	for _, descriptor := range descriptors {
		info, _ := os.ReadFile(descriptor) // It may have been closed.
		for _, match := range object.FindAllStringSubmatch(string(info), -1) {
			id, err := strconv.ParseUint(match[2], 10, 32)
			ts.Check(err)
			if match[1] == "prog" {
				programs = append(programs, ebpf.ProgramID(id))
			} else {
				maps = append(maps, ebpf.MapID(id))
			}
		}
	}
	if programs == nil || maps == nil {
		ts.Fatalf("process %d holds %d programs and %d maps", p.pid, len(programs), len(maps))
	}
	return programs, maps
}

// unloads ends sonde by another command, and waits until all that it held has left the kernel.
func unloads(all map[string]command) func(*testscript.TestScript, []string) {
	return func(ts *testscript.TestScript, args []string) {
		programs, maps := objectsOf(ts, named(ts, tracer))
		all[args[0]](ts, false, args[1:])
		eventually(ts, "the kernel to let go of sonde's programs and maps", func() bool {
			return !slices.ContainsFunc(programs, exists(ebpf.NewProgramFromID)) && !slices.ContainsFunc(maps, exists(ebpf.NewMapFromID))
		})
	}
}

func exists[ID any, Object io.Closer](open func(ID) (Object, error)) func(ID) bool {
	return func(id ID) bool {
		opened, err := open(id)
		opened.Close()
		return !errors.Is(err, os.ErrNotExist)
	}
}

// swept waits until no hash map of sonde's has more than so many rows.
func swept(ts *testscript.TestScript, args []string) {
	most, err := strconv.Atoi(args[0])
	ts.Check(err)
	_, maps := objectsOf(ts, named(ts, tracer))
	for _, id := range maps {
		m, err := ebpf.NewMapFromID(id)
		ts.Check(err)
		eventually(ts, "rows to be taken out of a map", func() bool { return m.Type() != ebpf.Hash || rows(m) <= most })
		m.Close()
	}
}

func rows(m *ebpf.Map) (n int) {
	for key, _ := m.NextKeyBytes(nil); key != nil; key, _ = m.NextKeyBytes(key) {
		n++
	}
	return n
}

func cgroup(ts *testscript.TestScript, args []string) {
	root := "/sys/fs/cgroup"
	if _, err := os.Stat(root + "/unified"); err == nil {
		root += "/unified"
	}
	folder, err := os.MkdirTemp(root, "sonde-test")
	ts.Check(err)
	ts.Setenv(args[0], folder)
	ts.Defer(func() {
		_ = os.WriteFile(folder+"/cgroup.kill", []byte("1"), 0) // Linux 5.10 has none.
		eventually(ts, "the cgroup to empty", func() bool {
			entries, _ := filepath.Glob(folder + "/*")
			for _, entry := range entries {
				_ = os.Remove(entry) // Only the cgroups below can be removed, and not the files.
			}
			return os.Remove(folder) == nil
		})
	})
}
