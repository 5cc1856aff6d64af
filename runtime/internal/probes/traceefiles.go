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

// traceeFiles is what the chosen processes have. It is read once for each unit.
type traceeFiles struct {
	read bool
	// views has one of each of their file systems.
	views []*elffile.View
	// files is nil until ofTracees needs it.
	files []*elffile.File
}

// openViews fails if a process of -p cannot be looked into. The others come and go.
func (b *binaries) openViews() error {
	if b.tracees.read || b.Processes == nil || b.Suspended() {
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
		if !slices.Contains(b.tracees.views, view) {
			b.tracees.views = append(b.tracees.views, view)
		}
	}
	b.tracees.read = true
	return nil
}

// ofTracees returns those of the chosen processes' files that are wanted, for the caller to close.
func (b *binaries) ofTracees(wanted func(*elffile.File) bool) (files []*elffile.File) {
	if b.Processes == nil {
		return nil
	}
	if b.tracees.files == nil {
		b.tracees.files = elffile.OpenMapped(b.Processes()...)
		if b.Suspended() && b.tracees.files != nil {
			b.tracees.files = append(b.tracees.files, b.toBeLoaded(b.tracees.files[0])...)
		}
		b.tracees.files = distinct(b.tracees.files)
	}
	for _, file := range b.tracees.files {
		if wanted(file) {
			files = append(files, file.Hold())
		}
	}
	return files
}

// commandWords returns the words that may name files which will be traced.
func (b *binaries) commandWords() string {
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
	for word := range strings.FieldsFuncSeq(b.commandWords(), func(r rune) bool { return strings.ContainsRune(" \t\n'\";&|()=:", r) }) {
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
