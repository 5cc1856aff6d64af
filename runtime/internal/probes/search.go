package probes

// What the file part of an attach point stands for. With chosen processes, that is each file
// which they have mapped and which goes by the name, and failing that what sonde itself finds,
// unless they are those of containers.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sonde/lang/probe"
	"sonde/usym/arch"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// search returns files that the caller closes.
func (b *binaries) search(name string) ([]*elffile.File, error) {
	names := b.alternatives(name)
	if len(names) == 1 {
		return b.searchOne(names[0])
	}
	var files []*elffile.File
	for _, name := range names {
		found, err := b.searchOne(name)
		if files = append(files, found...); err != nil && !errors.Is(err, fs.ErrNotExist) {
			closeAll(files)
			return nil, err
		}
	}
	return distinct(files), nil
}

// alternatives splits "a|b", but not within the path of a file that exists.
func (b *binaries) alternatives(name string) (names []string) {
	exists := func(name string) bool {
		if !strings.Contains(name, "/") && !fileExists(name) {
			return false
		}
		files, err := b.searchOne(name)
		closeAll(files)
		return len(files) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
	}
	for pieces := strings.Split(name, "|"); len(pieces) > 0; {
		n := len(pieces)
		for n > 1 && !exists(strings.Join(pieces[:n], "|")) {
			n--
		}
		if joined := strings.Join(pieces[:n], "|"); joined != "" || name == "" {
			names = append(names, joined)
		}
		pieces = pieces[n:]
	}
	return names
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isEveryFile(name string) bool { return name == "" || name == "*" }

func looksLikeLibrary(name string) bool {
	return !strings.Contains(name, "/") && (strings.HasPrefix(name, "lib") || strings.Contains(name, ".so"))
}

func (b *binaries) searchOne(name string) (files []*elffile.File, err error) {
	switch {
	case isEveryFile(name) && b.Processes != nil:
		return b.ofTracees(func(*elffile.File) bool { return true }), nil
	case name == "":
		return nil, errors.New("name the file, or give a process with -p or -c")
	case name == "*":
		return distinct(elffile.OpenMapped(procfs.Processes()...)), nil
	case strings.Contains(name, "*"):
		return b.glob(name), nil
	case strings.Contains(name, "/"):
		files, err = b.openPath(name)
	default:
		files, err = b.openName(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, missingf("file '%s' does not exist", name)
	case errors.Is(err, elffile.ErrNotELF) && !strings.Contains(name, elffile.MemberMark):
		if !b.Unsafe {
			return nil, fmt.Errorf("%w; --unsafe probes an offset in it all the same", err)
		}
		return b.openInViews(name, (*elffile.View).OpenRaw)
	case len(files) == 1 && files[0].Machine != arch.Host.Machine:
		closeAll(files)
		return nil, fmt.Errorf("%s is for %s, and sonde traces programs for %s", name, files[0].Machine, arch.Host.Machine)
	}
	return distinct(files), err
}

// openName takes a name without a slash for a library or a command, whichever it looks like.
func (b *binaries) openName(name string) ([]*elffile.File, error) {
	ways := []func(string) ([]*elffile.File, error){b.openCommand, b.openLibrary, b.openPath}
	if looksLikeLibrary(name) {
		ways[0], ways[1] = ways[1], ways[0]
	}
	for _, open := range ways {
		if files, err := open(name); !errors.Is(err, fs.ErrNotExist) {
			return files, err
		}
	}
	return nil, fs.ErrNotExist
}

// openPath takes an absolute path as each process sees it, which may be in a container.
func (b *binaries) openPath(path string) ([]*elffile.File, error) {
	if archive, member, ok := strings.Cut(path, elffile.MemberMark); ok && !fileExists(path) {
		return b.openInViews(archive, func(v *elffile.View, archive string) (*elffile.File, error) { return v.OpenMember(archive, member) })
	}
	var running []*elffile.File
	if filepath.IsAbs(path) && !b.Suspended() { // The file that one of them runs may since have been replaced.
		running = b.ofTracees(func(file *elffile.File) bool { return file.Path == path })
	}
	if len(running) > 0 && b.OnlyPID && len(b.PIDs) == 1 {
		return running, nil
	}
	files, err := b.openInViews(path, (*elffile.View).Open)
	if len(running) > 0 {
		return append(running, files...), nil
	}
	return files, err
}

func (b *binaries) openInViews(path string, open func(*elffile.View, string) (*elffile.File, error)) (files []*elffile.File, err error) {
	if filepath.IsAbs(path) && !strings.HasPrefix(path, "/proc/") {
		if b.InContainers {
			err = fs.ErrNotExist
		}
		for _, view := range b.tracees.views {
			if file, refusal := open(view, path); refusal == nil {
				files = append(files, file)
			} else if !errors.Is(refusal, fs.ErrNotExist) {
				err = refusal
			}
		}
	}
	if files != nil {
		return files, nil
	} else if err != nil {
		return nil, err
	}
	file, err := open(nil, path)
	if err != nil {
		return nil, err
	}
	return []*elffile.File{file}, nil
}

func commandPaths(name string) (paths []string) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

func (b *binaries) openCommand(name string) ([]*elffile.File, error) {
	running := b.ofTracees(func(file *elffile.File) bool { return filepath.Base(file.Path) == name })
	if len(running) > 0 && b.OnlyPID {
		return running, nil
	}
	for _, path := range commandPaths(name) {
		if files, err := b.openPath(path); err == nil {
			return append(running, files...), nil
		}
	}
	return someOrAbsent(running)
}

func (b *binaries) openLibrary(name string) ([]*elffile.File, error) {
	files := b.ofTracees(func(file *elffile.File) bool { return file.GoesBy(name) })
	if files != nil {
		return files, nil
	}
	for _, view := range b.tracees.views {
		files = append(files, view.OpenCopies(name, libraryPath()...)...)
	}
	if b.tracees.views == nil && !b.InContainers {
		files = (*elffile.View)(nil).OpenCopies(name, libraryPath()...)
	}
	return someOrAbsent(files)
}

func someOrAbsent(files []*elffile.File) ([]*elffile.File, error) {
	if files == nil {
		return nil, fs.ErrNotExist
	}
	return files, nil
}

func libraryPath() []string { return filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) }

func matchesGlob(pattern, path string) bool {
	return probe.Match(pattern, path) || probe.Match(pattern, filepath.Base(path))
}

// glob matches paths, or for a pattern without a slash the commands and the target's files.
func (b *binaries) glob(pattern string) []*elffile.File {
	files := b.ofTracees(func(file *elffile.File) bool { return matchesGlob(pattern, file.Path) })
	patterns := []string{pattern}
	if !strings.Contains(pattern, "/") {
		patterns = commandPaths(pattern)
	}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
		if paths == nil {                  // Its brackets may be those of a name.
			paths, _ = filepath.Glob(strings.NewReplacer("[", `\[`, `\`, `\\`).Replace(pattern))
		}
		for _, path := range paths {
			if strings.HasPrefix(pattern, "./") {
				path = "./" + path
			}
			found, _ := b.openPath(path)
			files = append(files, found...)
		}
	}
	return distinct(files)
}

// distinct keeps the first of each file that is for this machine, and closes the rest.
func distinct(files []*elffile.File) (kept []*elffile.File) {
	for _, file := range files {
		if file.Machine != arch.Host.Machine || slices.ContainsFunc(kept, file.Same) {
			file.Close()
		} else {
			kept = append(kept, file)
		}
	}
	return kept
}

func closeAll(files []*elffile.File) {
	for _, file := range files {
		file.Close()
	}
}
