package elffile

// Which files a dynamic loader will map, as ld.so(8) and musl's manual have it. For each library
// that a file needs, glibc's tries:
//
//  1. the RPATH of that file, of the one that needed it, and so on, unless the file has a RUNPATH
//  2. LD_LIBRARY_PATH
//  3. the file's own RUNPATH
//  4. its cache, and then the standard folders
//
// musl's takes either tag for an RPATH, tries LD_LIBRARY_PATH first, and is itself the C library.

import (
	"debug/elf"
	"path"
	"slices"
	"strings"
)

const maxLibraries = 1024

// A Launch is what a loader is told besides the program.
type Launch struct {
	// Loader, if not nil, is run in place of the one that the program names.
	Loader *File
	// LibraryPath and Preload are as LD_LIBRARY_PATH and LD_PRELOAD.
	LibraryPath, Preload string
}

// OpenDependencies opens the loader and the libraries that a program needs, directly or not,
// leaving out those that it cannot find.
func (v *View) OpenDependencies(program *File, libraryPath ...string) []*File {
	return v.OpenLoaded(program, Launch{LibraryPath: strings.Join(libraryPath, ":")})
}

// OpenLoaded is OpenDependencies for a program that is started in a particular way.
func (v *View) OpenLoaded(program *File, launch Launch) (files []*File) {
	type request struct {
		names []string
		by    *File
		// inherited is the RPATH of the files that led to that one.
		inherited []string
	}
	seen, cached := map[string]bool{}, v.cachedLibraries()
	loader := launch.Loader
	if loader == nil {
		if loader, _ = v.Open(program.Interpreter()); loader != nil {
			files = append(files, loader)
		}
	}
	musl := loader != nil && loader.isMusl()
	if loader != nil {
		seen[path.Base(loader.Path)], seen[loader.Soname()] = true, true
	}
	if musl {
		cached = nil
	}
	preloads := strings.Fields(strings.ReplaceAll(launch.Preload+" "+string(v.loaderFile("/etc/ld.so.preload")), ":", " "))
	libraryPath := program.folders(launch.LibraryPath)
	for queue := []request{{names: append(preloads, program.Needed()...), by: program}}; len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		own, inheritable := r.by.RunPath()
		folders := slices.Concat(libraryPath, own)
		if inheritable || musl {
			r.inherited = slices.Concat(own, r.inherited[:min(len(r.inherited), maxRunPath)])
			folders = slices.Concat(r.inherited, libraryPath)
		}
		if musl {
			folders = slices.Concat(libraryPath, r.inherited, v.muslFolders(loader))
		}
		for _, name := range r.names {
			if seen[name] || len(seen) >= maxLibraries || musl && strings.HasPrefix(name, "libc.") {
				continue
			}
			seen[name] = true
			for _, library := range v.openLibrary(name, folders, cached) {
				seen[library.Soname()] = true
				files, queue = append(files, library), append(queue, request{library.Needed(), library, r.inherited})
			}
		}
	}
	return files
}

// IsLoader reports whether a file that is being executed is a dynamic loader, and not a program.
func (f *File) IsLoader() bool {
	return f.Type == elf.ET_DYN && f.Interpreter() == "" && !f.IsProgram()
}

// ParseArguments takes in the options of a loader that is run as a command, and returns its program.
func (l *Launch) ParseArguments(args []string) (program string) {
	for ; len(args) > 1 && strings.HasPrefix(args[0], "--"); args = args[1:] {
		option, value, joined := strings.Cut(args[0], "=")
		if !joined && !slices.Contains([]string{"--", "--inhibit-cache", "--list", "--verify"}, option) {
			value, args = args[1], args[1:]
		}
		switch option {
		case "--library-path":
			l.LibraryPath = value
		case "--preload":
			l.Preload += " " + value
		}
	}
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// isMusl goes by the path, since that file has no soname on every system.
func (f *File) isMusl() bool {
	return strings.HasPrefix(path.Base(f.Path), "ld-musl-") || strings.HasSuffix(f.Path, "musl/libc.so")
}

func (v *View) muslFolders(loader *File) []string {
	list := v.loaderFile("/etc/" + strings.TrimSuffix(path.Base(loader.Path), ".so.1") + ".path")
	return strings.Fields(strings.ReplaceAll(string(list), ":", " "))
}
