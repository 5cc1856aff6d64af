package probes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// target is what the chosen processes have. It is read once for each unit.
type target struct {
	read bool
	// views has one of each of their file systems.
	views []*elffile.View
	// files is nil until ofTarget needs it.
	files []*elffile.File
}

// lookAtTarget fails if a process of -p cannot be looked into. The others come and go.
func (b *binaries) lookAtTarget() error {
	if b.target.read || b.Processes == nil || b.Suspended() {
		return nil
	}
	for _, pid := range b.Processes() {
		view, err := elffile.OpenView(pid)
		if errors.Is(err, fs.ErrPermission) && slices.Contains(b.PIDs, pid) {
			return fmt.Errorf("%w; another user's process needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH", err)
		} else if err != nil {
			continue
		}
		if i := slices.IndexFunc(b.views, view.Same); i >= 0 {
			view.Close()
			view = b.views[i]
		} else {
			b.views = append(b.views, view)
		}
		if !slices.Contains(b.target.views, view) {
			b.target.views = append(b.target.views, view)
		}
	}
	b.target.read = true
	return nil
}

// ofTarget returns those of the chosen processes' files that are wanted, for the caller to close.
func (b *binaries) ofTarget(wanted func(*elffile.File) bool) (files []*elffile.File) {
	if b.Processes == nil {
		return nil
	}
	if b.target.files == nil {
		b.target.files = elffile.OpenMapped(b.Processes()...)
		if b.Suspended() && b.target.files != nil {
			b.target.files = append(b.target.files, b.toBeLoaded(b.target.files[0])...)
		}
		b.target.files = distinct(b.target.files)
	}
	for _, file := range b.target.files {
		if wanted(file) {
			files = append(files, file.Hold())
		}
	}
	return files
}

// wrapped returns the words that may name files which will be traced.
func (b *binaries) wrapped() string {
	if b.OnlyPID {
		return ""
	}
	return b.Command
}

// toBeLoaded foresees the files of a command that has not begun, so that mistakes show before it
// does. What this misses is attached when the command opens it.
func (b *binaries) toBeLoaded(first *elffile.File) (files []*elffile.File) {
	var own *elffile.View
	launch := elffile.Launch{LibraryPath: os.Getenv("LD_LIBRARY_PATH"), Preload: os.Getenv("LD_PRELOAD")}
	program, err := own.Open(procfs.Program(b.PID))
	if err != nil {
		program = first.Hold()
	}
	files = append(files, program)
	if args := procfs.Arguments(b.PID); program.IsLoader() && len(args) > 1 {
		launch.Loader = program
		if program, err = own.Open(absolute(launch.ParseArguments(args[1:]))); err != nil {
			return files
		}
		files = append(files, program)
	}
	files = append(files, own.OpenLoaded(program, launch)...)
	// A wrapper such as env or sh -c may go on to what its words name.
	for word := range strings.FieldsFuncSeq(b.wrapped(), func(r rune) bool { return strings.ContainsRune(" \t\n'\";&|()=:", r) }) {
		paths := []string{word}
		if !strings.Contains(word, "/") {
			paths = commandPaths(word)
		}
		for _, path := range paths {
			if named, err := own.Open(path); err == nil {
				if !slices.ContainsFunc(files, named.Same) {
					files = append(files, own.OpenLoaded(named, elffile.Launch{LibraryPath: launch.LibraryPath})...)
				}
				files = append(files, named)
				break
			}
		}
	}
	return files
}
