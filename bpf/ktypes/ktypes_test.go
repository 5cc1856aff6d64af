package ktypes

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/ulikunitz/xz"
	"golang.org/x/sys/unix"

	"sonde/tests/need"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOffset(t *testing.T) {
	kernel := New("")
	// The layout of list_head has never changed.
	if got := must(kernel.Offset("list_head", "prev")); got != 8 {
		t.Errorf("list_head.prev is at %d, want 8", got)
	}
	whole, outer := must(kernel.Offset("task_struct", "tasks.prev")), must(kernel.Offset("task_struct", "tasks"))
	if whole != outer+8 {
		t.Errorf("tasks is at %d and tasks.prev at %d", outer, whole)
	}
	if _, err := kernel.Offset("mm_struct", "start_stack"); err != nil {
		t.Errorf("a member of an unnamed struct: %v", err)
	}
	for _, missing := range [][2]string{{"task_struct", "nothing"}, {"task_struct", "pid.x"}, {"nothing", "x"}} {
		if _, err := kernel.Offset(missing[0], missing[1]); !errors.Is(err, btf.ErrNotFound) {
			t.Errorf("%v: got %v, want ErrNotFound", missing, err)
		}
	}
}

// hubTree writes raw BTF as the running kernel's archive in a new BTFHub tree.
func hubTree(t *testing.T, raw []byte) (tree, file string) {
	var system unix.Utsname
	must(0, unix.Uname(&system))
	release := unix.ByteSliceToString(system.Release[:])
	var packed bytes.Buffer
	compressor := must(xz.NewWriter(&packed))
	archive := tar.NewWriter(compressor)
	must(0, archive.WriteHeader(&tar.Header{Name: release + ".btf", Size: int64(len(raw))}))
	must(archive.Write(raw))
	must(0, errors.Join(archive.Close(), compressor.Close()))
	tree = t.TempDir()
	file = filepath.Join(tree, "elsewhere", "1", hubMachine, release+archiveSuffix)
	must(0, os.MkdirAll(filepath.Dir(file), 0o755))
	must(0, os.WriteFile(file, packed.Bytes(), 0o644))
	return tree, file
}

func TestSourcesAgree(t *testing.T) {
	want := must(New("").Offset("mm_struct", "start_stack"))
	raw := must(reduce(must(btf.LoadKernelSpec()), []string{"task_struct", "mm_struct"}))
	tree, archive := hubTree(t, raw)
	plain := filepath.Join(t.TempDir(), "vmlinux.btf")
	must(0, os.WriteFile(plain, raw, 0o644))
	for _, path := range []string{tree, archive, plain} {
		if got, err := New(path).Offset("mm_struct", "start_stack"); got != want {
			t.Errorf("from %s: got %d, %v; want %d", path, got, err, want)
		}
	}

	var bundled bytes.Buffer
	must(0, WriteBundle(&bundled, tree, []string{"mm_struct", "in_no_kernel"}))
	found := must(fromTree(must(zip.NewReader(bytes.NewReader(bundled.Bytes()), int64(bundled.Len())))))
	if got, err := New("").offset(must(First[*btf.Struct](found.spec, "mm_struct")), "start_stack"); got != want {
		t.Errorf("from a bundle: got %d, %v; want %d", got, err, want)
	}
}

func TestAnotherKernelIsRefused(t *testing.T) {
	need.Root(t)
	spec := must(btf.LoadKernelSpec())
	task := must(First[*btf.Struct](spec, "task_struct"))
	for i := range task.Members {
		if task.Members[i].Name == "comm" {
			task.Members[i].Offset -= 64
		}
	}
	tree, _ := hubTree(t, must(reduce(spec, []string{"task_struct"})))
	if _, err := New(tree).Spec(); err == nil || !strings.Contains(err.Error(), "another kernel") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestBadSources(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"junk.btf", "junk" + archiveSuffix} {
		must(0, os.WriteFile(filepath.Join(folder, name), []byte("not BTF"), 0o644))
	}
	for _, name := range []string{"junk.btf", "junk" + archiveSuffix, "missing", "."} {
		path := filepath.Join(folder, name)
		if _, err := New(path).Spec(); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want an error that names it", name, err)
		}
	}
}
