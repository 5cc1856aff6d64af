package stacks

// A script that depends on a stack's value loses each event whose walk the kernel cannot
// finish. So for it, rules are loaded ahead: those of the running processes before the probes go
// live, and those of a new file while its process is held, or else as soon as it is mapped.

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"sonde/lang/config"
	"sonde/usym/procfs"
	"sonde/usym/store"
)

type exactness struct {
	wanted bool
	// due is what the last unit needs, until the rules of the running processes have been loaded for it.
	due Needs
}

func (s *Service) prepareExact(needs Needs) error {
	if !needs.Exact || s.options.Config.Unwind == config.UnwindFP {
		return nil
	}
	if !s.walker.Keys() {
		return errors.New("the script compares, measures or looks up a user stack, which needs the kernel's types, or unwind=fp")
	}
	s.exact = exactness{wanted: true, due: needs}
	return s.walker.WalkInKernel()
}

// loadsEagerly reports whether every file that a followed process maps is worth its rules.
func (s *Service) loadsEagerly() bool {
	return s.exact.wanted && (s.options.OnlyTarget || s.options.Target == 0)
}

// requireRunning loads the rules of what running processes have mapped, as far as the budget goes.
// Those that nobody has chosen leave a quarter of it to files that come later.
func (s *Service) requireRunning(needs Needs) {
	t := s.tables
	requestUpTo := func(bytes int, files []*store.File) {
		for _, file := range files {
			full := false
			// Few at a time, since the budget knows only of tables that are complete.
			t.await(func() bool {
				full = t.bytes > bytes
				return len(t.loading) > 2*maxCompiling
			})
			if full {
				return
			}
			s.mu.Lock()
			s.request(file, 0)
			s.mu.Unlock()
		}
	}
	if needs.OwnStacks {
		requestUpTo(t.budget, s.filesOf([]int{os.Getpid()}, math.MaxUint64))
	}
	if s.options.Family != nil {
		requestUpTo(t.budget, s.filesOf(s.options.Family(), math.MaxUint64))
	}
	if needs.Strangers {
		largest := uint64(math.MaxUint64)
		if s.options.Target != 0 { // The run is about that, and should start soon.
			largest = smallFile
		}
		requestUpTo(t.budget-t.budget/4, s.filesOf(procfs.Processes(), largest))
	}
	// Processes that keep starting must not keep the probes from going live.
	var last []uint64
	t.await(func() bool {
		if last == nil {
			last = slices.Collect(maps.Keys(t.loading))
		}
		return slices.ContainsFunc(last, func(key uint64) bool { return t.loading[key] })
	})
}

// filesOf returns the files of some processes up to a size, the smallest first, so that the budget covers the most programs.
func (s *Service) filesOf(pids []int, largest uint64) []*store.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Sync()
	sizes := map[*store.File]uint64{}
	for _, pid := range pids {
		for mapping := range s.history.At(pid, procfs.Now()).Mappings() {
			if _, seen := sizes[mapping.File]; seen || mapping.File == nil {
				continue
			}
			if image, err := mapping.File.Open(); err == nil {
				sizes[mapping.File] = image.Size()
				image.Close()
			}
		}
	}
	maps.DeleteFunc(sizes, func(_ *store.File, size uint64) bool { return size > largest })
	return slices.SortedFunc(maps.Keys(sizes), func(a, b *store.File) int { return cmp.Compare(sizes[a], sizes[b]) })
}

// Require returns when the kernel has the rules of a file that a thread is about to map, or cannot be given them.
func (s *Service) Require(thread int, opened *os.File) {
	s.mu.Lock()
	t := s.tables
	s.mu.Unlock()
	if t == nil {
		return
	}
	// A request is turned down while too many files are loading, and while this one's table is being dropped.
	const tries = 4
	for range tries {
		t.await(func() bool { return len(t.loading) >= maxLoading })
		key, loaded := s.requestOpened(thread, opened), false
		t.await(func() bool {
			loaded = t.loaded.Contains(key)
			return t.loading[key]
		})
		if loaded || key == 0 {
			return
		}
	}
}

func (s *Service) requestOpened(thread int, opened *os.File) (key uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := s.files.Adopt(thread, opened)
	if err != nil {
		return 0
	}
	s.code.keys.Remove(file) // A rename or a change of mode has given it another key.
	s.request(file, 0)
	return s.code.key(file)
}

// nextLookAtPerfMaps keeps the maps read, since an event is lost while its own has entries that sonde has not seen.
// It returns when to call it again, or nil.
func (s *Service) nextLookAtPerfMaps() <-chan time.Time {
	const interval = 5 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.exact.wanted || !s.perfMaps.Refresh() {
		return nil
	}
	s.sync()
	return time.After(interval)
}
