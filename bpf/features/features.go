// Package features finds out what the running kernel can do, by trying it.
// Each trial runs at most once, when its answer is first needed.
package features

import (
	"fmt"
	"strings"
	"sync"
)

// A Feature is something that only some kernels have. Its value is the name that
// --info shows and --no-feature takes.
type Feature string

// The features. The table in trials.go describes each.
const (
	Kprobes       Feature = "kprobe"
	Uprobes       Feature = "uprobe"
	Fentry        Feature = "fentry"
	Iterators     Feature = "iter"
	KprobeMulti   Feature = "kprobe_multi"
	KprobeSession Feature = "kprobe_session"
	UprobeMulti   Feature = "uprobe_multi"
	Cookies       Feature = "cookie"
	FuncIP        Feature = "get_func_ip"
	Loop          Feature = "loop"
	ForEachKey    Feature = "for_each_map_elem"
	TAIClock      Feature = "get_tai_ns"
	TaskRegisters Feature = "task_pt_regs"
	AtomicFetch   Feature = "atomic_fetch"
	LargeKeys     Feature = "large_keys"
	GrowingMaps   Feature = "growing_maps"
	SmallFrames   Feature = "small_frames"
	TailCalls     Feature = "tail_call"
	Fanotify      Feature = "fanotify"

	Uretprobes       Feature = "kernel_uretprobe"
	SleepableUprobes Feature = "sleepable_uprobe"
	EmulatedUprobes  Feature = "emulated_uprobe"
	EmulatedCalls    Feature = "emulated_call"
	ThreadMemory     Feature = "thread_memory"
)

// A Set answers for one run. It is safe for concurrent use.
type Set struct {
	answers map[Feature]func() bool
}

// New returns the kernel's features, less the named ones.
func New(disabled ...string) (*Set, error) {
	set := &Set{answers: map[Feature]func() bool{}}
	for _, trial := range Trials() {
		set.answers[trial.Feature] = sync.OnceValue(func() bool { return trial.run() == nil })
	}
	for _, name := range disabled {
		feature, err := set.Find(name)
		if err != nil {
			return nil, err
		}
		set.answers[feature] = func() bool { return false }
	}
	return set, nil
}

// Find returns the feature of that name.
func (s *Set) Find(name string) (Feature, error) {
	if s.answers[Feature(name)] != nil {
		return Feature(name), nil
	}
	var names []string
	for _, trial := range Trials() {
		names = append(names, string(trial.Feature))
	}
	return "", fmt.Errorf("unknown feature %q: the features are %s", name, strings.Join(names, ", "))
}

// Has reports whether sonde may use the feature.
func (s *Set) Has(feature Feature) bool { return s.answers[feature]() }
