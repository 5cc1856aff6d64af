package stacks

import (
	"os"

	"sonde/usym/elffile"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/store"
)

// A probePlace is where a uprobe lies.
type probePlace struct {
	file   *store.File
	offset uint64
	// entry is false for a uretprobe, which fires in the caller.
	entry bool
}

// AddUprobe tells of a place where the probe with this id fires. The file's frames then have
// names even if their process left no record. The caller keeps its own hold on image.
func (s *Service) AddUprobe(probe uint32, image *elffile.File, offset uint64, onReturn bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.history == nil {
		return nil
	}
	file := s.probed[image]
	if file == nil {
		var err error
		if file, err = s.preload(image); err != nil {
			return err
		}
		s.probed[image] = file
	}
	s.probes[probe] = append(s.probes[probe], probePlace{file, offset, !onReturn})
	return nil
}

// preload reads in a file, and loads its rules and those of the libraries that it needs.
func (s *Service) preload(image *elffile.File) (*store.File, error) {
	file, err := s.files.Add(image)
	if err != nil {
		return nil, err
	}
	s.code.key(file)
	if s.tables == nil {
		return file, nil
	}
	s.request(file, 0)
	s.request(s.files.VDSO(), 0)
	for _, library := range image.View.OpenDependencies(image) {
		if needed, err := s.files.Add(library); err == nil {
			s.request(needed, 0)
		}
		library.Close()
	}
	return file, nil
}

// preloadTarget loads the rules of what the target has mapped. A -c child has not yet
// mapped its libraries, so they are found from its program.
func (s *Service) preloadTarget() {
	if s.options.Target == 0 {
		return
	}
	for _, file := range s.targetFiles {
		s.request(file, 0)
	}
	if s.targetFiles = nil; !s.options.TargetIsChild {
		return
	}
	// Without it, the target's first events prompt what can be had.
	if image, err := elffile.Open(procfs.Folder(s.options.Target) + "/exe"); err == nil {
		image.Path = procfs.Program(s.options.Target)
		_, _ = s.preload(image)
		image.Close()
	}
}

// preloadLibc serves the processes that are not known beforehand. Nearly all of them
// use this library, so their first stacks wait only for the rules of their own programs.
func (s *Service) preloadLibc() {
	if libc, err := (*elffile.View)(nil).OpenLibrary("libc"); err == nil {
		_, _ = s.preload(libc) // A first stack prompts it otherwise.
		libc.Close()
	}
}

func (s *Service) onMapping(pid int, mapping space.Mapping) {
	file := mapping.File
	s.expectPython(pid, mapping)
	switch {
	case pid != s.options.Target && !s.loadsEagerly():
	case s.tables != nil:
		s.request(file, pid)
	case len(s.targetFiles) < maxLoading:
		s.targetFiles = append(s.targetFiles, file)
	}
}

// AwaitRules waits until the kernel has the rules of the small files that were preloaded,
// so that a burst of first events does not depend on snapshots. If stacks are to be exact, it
// waits for all the rules of the traced processes. Call it before the probes go live.
func (s *Service) AwaitRules() {
	s.mu.Lock()
	t, due := s.tables, s.exact.due
	s.exact.due = Needs{}
	s.mu.Unlock()
	switch {
	case t == nil:
	case due.Exact:
		s.requireRunning(due)
	default:
		t.awaitSmall()
	}
}

// withProbe adds the file of a uprobe that fired at this address to a view.
func (s *Service) withProbe(view space.View, probe uint32, address uint64) space.View {
	pageSize := uint64(os.Getpagesize())
	places := s.probes[probe]
	var fired *probePlace
	for i, p := range places {
		if p.entry && (address-p.offset)%pageSize == 0 {
			if fired != nil && *fired != p {
				return view // either could have fired
			}
			fired = &places[i]
		}
	}
	switch {
	case fired != nil:
		return view.WithProbe(fired.file, fired.offset, address)
	case len(places) == 1:
		return view.WithProbe(places[0].file, places[0].offset, 0)
	}
	return view
}
