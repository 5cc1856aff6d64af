package ktypes

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/ulikunitz/xz"
	"golang.org/x/sys/unix"
)

const (
	sysfsFolder   = "/sys/kernel/btf"
	archiveSuffix = ".btf.tar.xz"
	// maxArchived bounds what an archive may unpack to. A kernel's BTF is under 10 MiB.
	maxArchived = 128 << 20
)

// A source is BTF and the place that it came from.
type source struct {
	spec   Spec
	origin string
}

// find takes the first of: the given path, the running kernel, a vmlinux image, the bundle.
func (k *Kernel) find(path string) (source, error) {
	if path != "" {
		found, err := fromPath(path)
		if err == nil {
			err = k.verify(found.spec)
		}
		if err != nil {
			return source{}, fmt.Errorf("BTF from %s: %w", path, err)
		}
		return found, nil
	}
	if published, err := k.published(); !errors.Is(err, fs.ErrNotExist) {
		return source{published, "the running kernel"}, err
	}
	spec, imageErr := btf.LoadKernelSpec()
	if imageErr == nil {
		if imageErr = k.verify(spec); imageErr == nil {
			return source{spec, "a vmlinux image"}, nil
		}
	}
	if found, err := fromTree(bundle()); err == nil && k.verify(found.spec) == nil {
		return source{found.spec, bundleOrigin}, nil
	}
	if errors.Is(imageErr, ebpf.ErrNotSupported) || errors.Is(imageErr, btf.ErrNotFound) {
		return source{}, ErrNoTypes
	}
	return source{}, fmt.Errorf("%w (its vmlinux image is of no use: %v)", ErrNoTypes, imageErr) //nolint:errorlint // Callers test only for the first.
}

func fromPath(name string) (source, error) {
	info, err := os.Stat(name)
	if err != nil {
		return source{}, errors.Unwrap(err)
	}
	if info.IsDir() {
		found, err := fromTree(os.DirFS(name))
		return source{found.spec, filepath.Join(name, found.origin)}, err
	}
	spec, err := readFile(os.DirFS(filepath.Dir(name)), filepath.Base(name))
	return source{spec, name}, err
}

// fromTree looks in a tree laid out as BTFHub's is: DISTRIBUTION/VERSION/ARCHITECTURE/RELEASE.btf.tar.xz.
// Another distribution's folder will do, since a container's os-release is not its host's.
func fromTree(tree fs.FS) (source, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return source{}, err
	}
	release := unix.ByteSliceToString(system.Release[:])
	file := path.Join(hubMachine, release+".btf*")
	for _, folder := range []string{distribution(), "*/*"} {
		if names, _ := fs.Glob(tree, path.Join(folder, file)); len(names) > 0 {
			spec, err := readFile(tree, names[0])
			return source{spec, names[0]}, err
		}
	}
	return source{}, fmt.Errorf("no file for kernel %s: want DISTRIBUTION/VERSION/%s", release, file)
}

// distribution returns this system's folder in a BTFHub tree, such as "debian/11".
func distribution() string {
	text, _ := os.ReadFile("/etc/os-release") // Without it, any folder is tried.
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[name] = strings.Trim(value, `"'`)
	}
	return path.Join(fields["ID"], fields["VERSION_ID"])
}

// readFile reads raw BTF, an ELF file, or an archive of either.
func readFile(tree fs.FS, name string) (*btf.Spec, error) {
	file, err := tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var content io.Reader = file
	if strings.HasSuffix(name, archiveSuffix) {
		if content, err = unpack(file); err != nil {
			return nil, fmt.Errorf("unpack %s: %w", name, err)
		}
	} else if seekable, ok := file.(io.ReaderAt); ok {
		return btf.LoadSpecFromReader(seekable)
	}
	raw, err := io.ReadAll(io.LimitReader(content, maxArchived))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return btf.LoadSpecFromReader(bytes.NewReader(raw))
}

// unpack returns the first regular file of a .tar.xz archive.
func unpack(compressed io.Reader) (io.Reader, error) {
	plain, err := xz.NewReader(bufio.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if err != nil || header.Typeflag == tar.TypeReg {
			return archive, err
		}
	}
}
