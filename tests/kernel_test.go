package tests

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/rogpeppe/go-internal/testscript"
)

func unloaded(ts *testscript.TestScript, args []string) {
	for field := range strings.FieldsSeq(ts.ReadFile(args[0])) {
		id, err := strconv.ParseUint(field, 10, 32)
		ts.Check(err)
		eventually(ts, "the end of program "+field, func() bool {
			program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
			program.Close()
			return errors.Is(err, os.ErrNotExist)
		})
	}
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
		entries, _ := filepath.Glob(folder + "/*")
		for _, entry := range entries {
			_ = os.Remove(entry) // Only the cgroups below can be removed, and not the files.
		}
		eventually(ts, "the cgroup to empty", func() bool { return os.Remove(folder) == nil })
	})
}
