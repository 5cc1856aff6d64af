package stacks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/bpf/features"
	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/runtime/internal/runtimes"
	"sonde/runtime/internal/runtimes/all"
	"sonde/usym/arch"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/store"
)

// A runtimeSet knows which files are runtimes, and passes each runtime's records and frames to its reader.
type runtimeSet struct {
	walker  *walker.Walker
	options *Options
	code    *codeFiles

	started bool
	// active has those with a reader.
	active   []*activeRuntime
	byNumber [walker.MaxRuntimes]*activeRuntime
	byKey    *simplelru.LRU[uint64, inspection]
	warned   map[string]bool

	// codeBytes is the size of all runtimes' codes, and keptBytes what the last collection left.
	codeBytes, keptBytes int
	collecting           bool
}

// minCollectedBytes is small, as each new process of an interpreter adds codes that soon are garbage.
const minCollectedBytes = 2 << 20

type activeRuntime struct {
	*runtimes.Runtime
	runtimes.Reader
	number walker.Runtime
	codes  runtimes.Codes
	// mapped says that some process has had one of its Libraries.
	mapped bool
	// files counts those recognised, tooEarly the stacks from before one was, and broken the lists that user space could not finish.
	files, tooEarly, broken uint64
}

// An inspection is what a file has turned out to be. A runtime's has either a build or a problem.
type inspection struct {
	runtime *activeRuntime
	build   *runtimes.Build
	problem error
}

func (i inspection) interprets(offset uint64) bool {
	return i.build != nil && holds(i.build.Interpreter, offset)
}

func (i inspection) reenters(offset uint64) bool {
	return i.build != nil && holds(i.build.Reentries, offset)
}

func (i inspection) owns(offset uint64) bool { return i.build != nil && holds(i.build.Owned, offset) }

func holds(ranges []runtimes.Range, offset uint64) bool {
	return slices.ContainsFunc(ranges, func(r runtimes.Range) bool { return r.Start <= offset && offset < r.End })
}

func (i inspection) forKernel() walker.RuntimeFile {
	return walker.RuntimeFile{Runtime: i.runtime.number, Compiles: i.build.Compiles, Build: i.build.Offsets}
}

// start comes before any program that takes a user stack is loaded.
func (r *runtimeSet) start() error {
	if r.started {
		return nil
	}
	r.started, r.warned = true, map[string]bool{}
	r.byKey, _ = simplelru.NewLRU[uint64, inspection](maxKeys, nil) // It fails only for a size below one.
	var steps map[walker.Runtime]walker.Step
	if r.walker.Keys() && r.options.Config.Unwind != config.UnwindFP {
		steps = r.activate()
	}
	return r.walker.UseSteps(steps, r.options.Features.Has(features.TailCalls))
}

// activate makes the readers, and returns the steps of the runtimes that the settings leave on.
func (r *runtimeSet) activate() map[walker.Runtime]walker.Step {
	steps := map[walker.Runtime]walker.Step{}
	for i, runtime := range all.Runtimes {
		number := all.Number(i)
		if runtime.NewReader != nil {
			run := runtimes.Run{Config: r.options.Config, Seed: r.walker.Seed(), Codes: runtimes.Codes{}}
			run.Charge = func(bytes int) { r.codeBytes += bytes }
			reader := runtime.NewReader(run)
			if reader == nil || !run.Config.RuntimeFrames {
				continue
			}
			r.byNumber[number] = &activeRuntime{Runtime: runtime, Reader: reader, number: number, codes: run.Codes}
			r.active = append(r.active, r.byNumber[number])
		}
		if runsHere(runtime) {
			steps[number] = runtime.Step
		}
	}
	return steps
}

// runsHere reports whether a runtime's step is compiled for this processor. If not, the kernel never
// gets it. Its files are still recognised, so that stacks through them are marked.
func runsHere(runtime *runtimes.Runtime) bool {
	return runtime.OnlyFor == nil || runtime.OnlyFor == arch.Host
}

// inspect finds out whether a file is a runtime's, and if so tells the kernel.
func (r *runtimeSet) inspect(file *store.File) inspection {
	if len(r.active) == 0 || file == nil {
		return inspection{}
	}
	key := r.code.key(file)
	found, inspected := r.byKey.Get(key)
	if inspected || key == 0 {
		return found
	}
	image, err := file.Open()
	if err != nil {
		return found
	}
	defer image.Close()
	if found = r.recognise(image); found.build != nil {
		found.problem = r.walker.AddRuntimeFile(cmp.Or(found.build.Key, key), found.forKernel())
		if found.problem != nil || found.build.Key != 0 {
			found.build = nil
		} else {
			found.runtime.files++
		}
	}
	r.byKey.Add(key, found)
	return found
}

func (r *runtimeSet) recognise(image *elffile.File) inspection {
	for _, runtime := range r.active {
		if build, err := runtime.Recognise(image); build != nil || err != nil {
			if !runsHere(runtime.Runtime) {
				build, err = nil, fmt.Errorf("sonde cannot read %s's frames on %s", runtime.Language, arch.Host.Name)
			}
			return inspection{runtime, build, err}
		}
	}
	return inspection{}
}

// inspectAndWarn is for a file that stacks go through.
func (r *runtimeSet) inspectAndWarn(file *store.File) inspection {
	found := r.inspect(file)
	if found.problem != nil {
		r.warnOnce(found.problem.Error(), fmt.Sprintf("stacks through %q have no %s frames: %v", file.Path, found.runtime.Language, found.problem))
	}
	return found
}

func (r *runtimeSet) warnOnce(cause, message string) {
	if !r.warned[cause] {
		r.warned[cause] = true
		r.options.Warn(message)
	}
}

// onMapping spares a process that has just mapped a runtime the native stacks that
// would otherwise reveal it. Going by the name leaves all other files unread.
func (r *runtimeSet) onMapping(pid int, mapping space.Mapping) {
	for _, runtime := range r.active {
		switch {
		case hasName(mapping.File.Path, runtime.Libraries):
			runtime.mapped = true
			if follower, follows := runtime.Reader.(runtimes.Follower); follows {
				follower.Follow(pid)
			}
			r.hint(pid, mapping)
		case hasName(mapping.File.Path, runtime.Programs): // A program needs no hint, and one might displace another process's.
			r.inspect(mapping.File)
		}
	}
}

// isLibrary reports whether a file has the name of a runtime's library.
func (r *runtimeSet) isLibrary(path string) bool {
	return slices.ContainsFunc(r.active, func(runtime *activeRuntime) bool { return hasName(path, runtime.Libraries) })
}

// listerOfGenerated returns the runtime that should have listed any generated code of a process, or nil.
func (r *runtimeSet) listerOfGenerated(view space.View) *activeRuntime {
	for _, runtime := range r.active {
		if !runtime.ListsAllGenerated || !runtime.mapped {
			continue
		}
		for mapping := range view.Mappings() {
			if mapping.File != nil && hasName(mapping.File.Path, runtime.Libraries) && r.inspect(mapping.File).runtime == runtime {
				return runtime
			}
		}
	}
	return nil
}

// inspectOpenedBy looks at the library of any runtime that a file launches. Its step takes longer to load than some take to start.
func (r *runtimeSet) inspectOpenedBy(launcher *elffile.File, files *store.Store) {
	for _, runtime := range r.active {
		if runtime.Opens == nil || runtime.Opens(launcher.Path) == "" {
			continue
		}
		// Without it, the library is looked at when it is mapped.
		if library, err := launcher.View.Open(runtime.Opens(launcher.Path)); err == nil {
			file, _ := files.Add(library)
			r.inspect(file)
			library.Close()
		}
	}
}

// understands reports whether a file has the name of a runtime's, of which some build has been recognised.
func (r *runtimeSet) understands(file string) bool {
	return slices.ContainsFunc(r.active, func(runtime *activeRuntime) bool {
		return runtime.files > 0 && (hasName(file, runtime.Programs) || hasName(file, runtime.Libraries))
	})
}

// hint tells the kernel where a process has a runtime, if the mapping is one's.
func (r *runtimeSet) hint(pid int, mapping space.Mapping) {
	found := r.inspect(mapping.File)
	if found.build == nil {
		return
	}
	if stackStart, alive := procfs.Stat(pid, procfs.StackStart); alive {
		_ = r.walker.HintRuntime(found.runtime.number, stackStart, mapping.Start) // without it, the stacks count as too early
	}
}

func (r *runtimeSet) receive(header *walker.RuntimeHeader, piece []byte) {
	r.codeBytes += r.byNumber[header.Runtime].codes.Receive(header, piece)
}

// collectCodes forgets the codes that have gone out of use, whenever their size has doubled. One call has the
// steps send again those that they meet, and the next, once all that was under way has arrived, drops the others.
// It reports whether the steps were told so.
func (r *runtimeSet) collectCodes() (resent bool) {
	if r.collecting {
		r.codeBytes = 0
		for _, runtime := range r.active {
			r.codeBytes += runtime.codes.DropStale()
		}
		r.collecting, r.keptBytes = false, r.codeBytes
		return false
	}
	if r.collecting = r.codeBytes > max(minCollectedBytes, 2*r.keptBytes) && r.walker.Resend() == nil; r.collecting {
		for _, runtime := range r.active {
			runtime.codes.MarkStale()
		}
	}
	return r.collecting
}

// framesMissing ends the reason of a stack that lacks a runtime's frames.
const framesMissing = " frames missing"

func (a *activeRuntime) missingReason() string { return a.Language + framesMissing }

// counters returns those of the runtimes that have been met, and how many of the kernel's stacks lack the frames of each.
func (r *runtimeSet) counters() (list, lacking []counter) {
	list = []counter{{"runtimes.loaded", uint64(r.walker.StepsLoaded())}}
	for _, runtime := range r.active {
		if runtime.files == 0 {
			continue
		}
		counts, _ := r.walker.ListCounts(runtime.number) // The caller has warned if counters cannot be read.
		name := runtime.Runtime.Name + "."
		list = append(list,
			counter{name + "interpreters", runtime.files},
			counter{name + "stacks", counts.Lists},
			counter{name + "stacks.no_frames", counts.Empty},
			counter{name + "stacks.too_early", runtime.tooEarly},
			counter{name + "stacks.chain_lost", counts.Broken + runtime.broken},
			counter{name + "code_objects", uint64(len(runtime.codes))},
		)
		if counts.Lacking > 0 {
			lacking = append(lacking, counter{truncatedName("kernel", runtime.missingReason()), counts.Lacking})
		}
	}
	return list, lacking
}
