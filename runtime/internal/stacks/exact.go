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

	"sonde/lang/config"
	"sonde/usym/procfs"
	"sonde/usym/store"
)

func (r *ruleLoader) prepareExact(needs Needs) error {
	if !needs.Exact || r.options.Config.Unwind == config.UnwindFP {
		return nil
	}
	if !r.walker.Keys() {
		return errors.New("the script compares, measures or looks up a user stack, which needs the kernel's types, or unwind=fp")
	}
	r.exact, r.due, r.processes.code.keepsKeys = true, needs, true
	return r.walker.WalkInKernel()
}

// loadsEagerly reports whether every file that a followed process maps is worth its rules.
func (r *ruleLoader) loadsEagerly() bool {
	return r.exact && (r.options.OnlyTarget || r.options.Target == 0)
}

func (r *ruleLoader) awaitPreloaded() {
	r.lock.Lock()
	t, due := r.tables, r.due
	r.due = Needs{}
	r.lock.Unlock()
	switch {
	case t == nil:
	case due.Exact:
		r.awaitRunning(due)
	default:
		t.awaitSmall()
	}
}

// awaitRunning loads the rules of what running processes have mapped, as far as the budget goes.
// Those that nobody has chosen leave a quarter of it to files that come later.
func (r *ruleLoader) awaitRunning(needs Needs) {
	t := r.tables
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
			r.lock.Lock()
			r.request(file, 0)
			r.lock.Unlock()
		}
	}
	if needs.OwnStacks {
		requestUpTo(t.budget, r.filesOf([]int{os.Getpid()}, math.MaxUint64))
	}
	if r.options.Family != nil {
		requestUpTo(t.budget, r.filesOf(r.options.Family(), math.MaxUint64))
	}
	if needs.OtherProcesses {
		largest := uint64(math.MaxUint64)
		if r.options.Target != 0 { // The run is about that, and should start soon.
			largest = smallFile
		}
		requestUpTo(t.budget-t.budget/4, r.filesOf(procfs.Processes(), largest))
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
func (r *ruleLoader) filesOf(pids []int, largest uint64) []*store.File {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.processes.history.Sync()
	sizes := map[*store.File]uint64{}
	for _, pid := range pids {
		for mapping := range r.processes.history.At(pid, procfs.Now()).Mappings() {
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

// awaitOpened returns when the kernel has the rules of a file that a thread is about to map, or cannot be given them.
func (r *ruleLoader) awaitOpened(thread int, opened *os.File) {
	r.lock.Lock()
	t := r.tables
	r.lock.Unlock()
	if t == nil {
		return
	}
	// A request is turned down while too many files are loading, and while this one's table is being dropped.
	const tries = 4
	for range tries {
		t.await(func() bool { return len(t.loading) >= maxLoading })
		key, loaded := r.requestOpened(thread, opened), false
		t.await(func() bool {
			loaded = t.loaded.Contains(key)
			return t.loading[key]
		})
		if loaded || key == 0 {
			return
		}
	}
}

func (r *ruleLoader) requestOpened(thread int, opened *os.File) (key uint64) {
	r.lock.Lock()
	defer r.lock.Unlock()
	file, err := r.processes.files.Adopt(thread, opened)
	if err != nil {
		return 0
	}
	r.processes.code.keys.Remove(file) // A rename or a change of mode has given it another key.
	r.request(file, 0)
	return r.processes.code.key(file)
}
