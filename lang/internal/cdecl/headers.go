package cdecl

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang/diag"
	"sonde/lang/processor"
)

// Folders that are on no disk.
const (
	ownFolder    = "/<sonde>"  // the headers that come with a compiler, and a few macros of the kernel's
	absentFolder = "/<absent>" // searched last: with BTF, it has every kernel header, empty
)

//go:embed include
var ownHeaders embed.FS

// kernelFolders are the top folders of the kernel's headers.
const kernelFolders = " acpi asm asm-generic crypto drm generated keys kvm linux media net rdma scsi sound target trace uapi video xen "

// searchPath is where headers are looked for.
type searchPath struct{ user, kernel []string }

func newSearchPath(options Options) searchPath {
	env := func(name string) (value string) {
		if options.LookupEnv != nil {
			value, _ = options.LookupEnv(name)
		}
		return value
	}
	var path searchPath
	for _, folder := range slices.Concat(options.IncludeDirs, filepath.SplitList(env("CPATH")), filepath.SplitList(env("C_INCLUDE_PATH"))) {
		path.user = append(path.user, filepath.Clean(folder))
	}
	source, build := kernelTree(env("BPFTRACE_KERNEL_SOURCE"), env("BPFTRACE_KERNEL_BUILD"))
	arch := "arch/" + processor.Host.Compiler.KernelFolder + "/include"
	for _, folder := range []string{
		filepath.Join(source, arch), filepath.Join(build, arch, "generated"),
		filepath.Join(source, "include"), filepath.Join(build, "include"),
		filepath.Join(source, arch, "uapi"), filepath.Join(build, arch, "generated/uapi"),
		filepath.Join(source, "include/uapi"), filepath.Join(build, "include/generated/uapi"),
	} {
		if _, err := os.Stat(folder); err == nil && !slices.Contains(path.kernel, folder) {
			path.kernel = append(path.kernel, folder)
		}
	}
	return path
}

// kernelTree returns the folders of the kernel's sources and of the files made by its build.
func kernelTree(source, build string) (string, string) {
	switch {
	case source != "" && build != "":
		return source, build
	case source != "":
		return source, source
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only on a bad pointer.
	modules := filepath.Join("/lib/modules", unix.ByteSliceToString(system.Release[:]))
	source, build = filepath.Join(modules, "source"), filepath.Join(modules, "build")
	if _, err := os.Stat(source); err != nil {
		return build, build
	}
	return source, build
}

func (p searchPath) all() []string {
	return slices.Concat(p.user, p.kernel, []string{ownFolder, "/usr/local/include", "/usr/include/" + processor.Host.Compiler.Multiarch, "/usr/include", absentFolder})
}

func (p searchPath) inKernel(name string) bool {
	return slices.ContainsFunc(p.kernel, func(folder string) bool { return strings.HasPrefix(name, folder+"/") })
}

// Open gives cc a header, between the markers that tell the reader when it is entered and left.
func (r *reader) Open(name string) (fs.File, error) {
	path, text, err := r.read(name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
			r.refuse("cannot include a header: %v", err)
		}
		return nil, err
	}
	file := diag.NewFile(path, string(text))
	span := diag.Span{File: file, End: len(file.Text), Site: r.piece}
	body := r.packed.text(span)
	if r.checkNesting(path, body); r.refusal != nil {
		return nil, r.refusal
	}
	before := "#pragma " + marker + " enter\n" + r.announceBTF(body)
	if r.search.inKernel(path) {
		before += kernelPrelude
		if r.system.HasKernelTypes() {
			body = onlyMacros(body)
		} else {
			body = withoutBodies(body)
		}
	}
	r.headers[name] = &source{span, strings.Count(before, "\n")}
	return openText{strings.NewReader(before + withVAArgs(body) + "\n\n#pragma " + marker + " leave\n")}, nil
}

// kernelPrelude does, before the first kernel header, what the kernel's build does on the command line.
// It also drops const, which cc cannot parse at the start of a typeof.
const kernelPrelude = `#ifndef __KERNEL__
#define __KERNEL__ 1
#define KBUILD_MODNAME "sonde"
#define const
#if __has_include(<generated/autoconf.h>)
#include <linux/kconfig.h>
#include <linux/compiler_types.h>
#endif
#endif
`

// read returns the text of a header, and the path to show for it.
func (r *reader) read(name string) (path string, text []byte, err error) {
	if rest, ok := strings.CutPrefix(name, ownFolder+"/"); ok {
		text, err = ownHeaders.ReadFile("include/" + rest)
		return rest, text, err
	}
	if rest, ok := strings.CutPrefix(name, absentFolder+"/"); ok {
		top, _, nested := strings.Cut(rest, "/")
		if !nested || !strings.Contains(kernelFolders, " "+top+" ") || !r.system.HasKernelTypes() {
			return "", nil, fs.ErrNotExist
		}
		return rest, nil, nil
	}
	text, err = readFile(name)
	return name, text, err
}

// readFile reads a regular file of bounded size. A pipe or device does not block it.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fs.ErrNotExist
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxHeaderBytes+1))
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, maxHeaderBytes)
	}
	return text, err
}

// openText is an fs.File in memory. It is its own fs.FileInfo.
type openText struct{ *strings.Reader }

func (f openText) Stat() (fs.FileInfo, error) { return f, nil }
func (openText) Close() error                 { return nil }
func (openText) Name() string                 { return "" }
func (openText) Mode() fs.FileMode            { return 0 }
func (openText) ModTime() time.Time           { return time.Time{} }
func (openText) IsDir() bool                  { return false }
func (openText) Sys() any                     { return nil }
