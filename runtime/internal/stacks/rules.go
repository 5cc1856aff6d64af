package stacks

import (
	"sync"
	"time"

	"sonde/bpf/walker"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/store"
)

// A ruleLoader decides which files' rules the kernel gets, and when. exact.go has its waiting.
type ruleLoader struct {
	walker    *walker.Walker
	options   *Options
	processes *processes
	runtimes  *runtimeSet
	// lock is the Service's. The methods that wait take it themselves, and the others are called with it.
	lock sync.Locker

	started bool
	// tables is nil unless the kernel follows rules.
	tables *tables
	// targetFiles are those that the target had mapped before any unit needed tables.
	targetFiles []*store.File
	// exact is set once a script depends on stacks' identities.
	exact bool
	// due is what the last unit needs, until the rules of the running processes have been loaded for it.
	due       Needs
	droppedAt time.Time
}

func (r *ruleLoader) start() {
	if r.tables != nil || r.started && !r.walker.Tables() {
		return
	}
	if r.started = true; r.walker.Tables() {
		r.tables = newTables(r.walker, r.options.Config.UnwindTableBytes, r.options.Warn)
	}
	r.preloadTarget()
	if r.tables != nil && !r.options.OnlyTarget {
		r.preloadLibc()
	}
}

// request has a file's rules loaded in the background, unless they are there already or the
// process has asked for too many. A pid of zero is sonde's own request, and has no limit.
func (r *ruleLoader) request(file *store.File, pid int) {
	found := r.runtimes.inspectAndWarn(file)
	if r.tables == nil || file == nil {
		return
	}
	key := r.processes.code.key(file)
	if key == 0 || !r.tables.admit(key, pid, time.Now()) {
		return
	}
	image, err := file.Open()
	if err != nil {
		r.tables.abandon(key)
		return
	}
	// The debug file is opened now: later, the store's lock may be held for a whole burst of snapshots.
	r.tables.load(key, compilation{image: image, debug: file.OpenDebug(), runtime: found, infer: r.exact})
}

// dropUnused frees the tables of the files that no process has mapped for some time, as those of past releases and builds.
func (r *ruleLoader) dropUnused() {
	const unusedTime, interval = 5 * time.Minute, 30 * time.Second
	if r.tables == nil || time.Since(r.droppedAt) < interval {
		return
	}
	r.droppedAt = time.Now()
	r.tables.evict(func(key uint64) bool {
		file, _ := r.processes.code.files.Peek(key)
		return file != nil && file.ClosedFor() > unusedTime
	})
}

// requestFor answers the kernel, which has stopped at a frame for lack of its file's rules.
func (r *ruleLoader) requestFor(view space.View, frame walker.Frame, pid int) {
	r.request(r.processes.locate(view, frame).File, pid)
	// A file that is not ELF holds generated code, and gets a table that says so.
	mapping, _ := view.Mapping(within(frame.Address, kindOf(frame.Exact != 0)))
	same := uint32(mapping.Frame(frame.Address, store.Exact).Offset) == frame.Offset && r.processes.code.byKey(frame.File) == nil
	if t := r.tables; mapping.NotELF && same && frame.File != 0 && t != nil && t.admit(frame.File, pid, time.Now()) {
		go t.install(frame.File, walker.GeneratedTable(), "generated code")
	}
}

// preload reads in a file, and loads its rules and those of the libraries that it needs.
func (r *ruleLoader) preload(image *elffile.File) (*store.File, error) {
	files := r.processes.files
	file, err := files.Add(image)
	if err != nil {
		return nil, err
	}
	r.processes.code.key(file)
	if r.tables == nil && len(r.runtimes.active) == 0 {
		return file, nil
	}
	r.request(file, 0)
	r.request(files.VDSO(), 0)
	for _, library := range image.View.OpenDependencies(image) {
		if needed, err := files.Add(library); err == nil {
			r.request(needed, 0)
		}
		r.runtimes.inspectOpenedBy(library, files)
		library.Close()
	}
	return file, nil
}

// preloadTarget loads the rules of what the target has mapped. A -c child has not yet
// mapped its libraries, so they are found from its program.
func (r *ruleLoader) preloadTarget() {
	target := r.options.Target
	if target == 0 {
		return
	}
	for _, file := range r.targetFiles {
		r.request(file, 0)
	}
	if r.tables != nil {
		r.targetFiles = nil
	}
	if !r.options.TargetIsChild {
		return
	}
	// Without it, the target's first events prompt what can be had.
	if image, err := elffile.Open(procfs.Folder(target) + "/exe"); err == nil {
		image.Path = procfs.Program(target)
		_, _ = r.preload(image)
		r.runtimes.expectLaunched(image)
		image.Close()
	}
	for _, program := range r.runtimes.expect(procfs.Arguments(target)) {
		if image, err := elffile.Open(program); err == nil {
			_, _ = r.preload(image)
			image.Close()
		}
	}
}

// preloadLibc serves the processes that are not known beforehand. Nearly all of them
// use this library, so their first stacks wait only for the rules of their own programs.
func (r *ruleLoader) preloadLibc() {
	if libc, err := (*elffile.View)(nil).OpenLibrary("libc"); err == nil {
		_, _ = r.preload(libc) // A first stack prompts it otherwise.
		libc.Close()
	}
}

func (r *ruleLoader) onMapping(pid int, mapping space.Mapping) {
	if r.started || !r.options.AboutTarget || pid == r.options.Target {
		r.runtimes.onMapping(pid, mapping)
	}
	switch {
	case pid != r.options.Target && !r.loadsEagerly():
	case r.tables != nil:
		r.request(mapping.File, pid)
	case len(r.targetFiles) < maxLoading:
		r.targetFiles = append(r.targetFiles, mapping.File)
	}
}
