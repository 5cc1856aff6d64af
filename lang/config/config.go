// Package config holds the settings of a run. Each comes from its default, then
// the script's config block, then BPFTRACE_NAME, then SONDE_NAME; the last wins.
package config

import (
	"fmt"
	"slices"
	"strings"

	"sonde/lang/types"
)

// Config is the value of every setting. Settings documents them.
type Config struct {
	CacheUserSymbols    SymbolCache
	CppDemangle         bool
	DropErrorOnlyStacks bool
	DropStacksThrough   string
	KeepStacksThrough   string
	DropTracerFrames    bool
	DropZeroRows        bool
	LazySymbolication   bool
	License             string
	LogSize             int
	MaxBPFProgs         int
	MaxCatBytes         int
	MaxMapKeys          int
	MaxSeries           int
	MaxProbes           int
	MaxSnapshotBytes    int
	MaxStackDepth       int
	MaxStrlen           int
	MissingProbes       Strictness
	OnStackLimit        int
	PerfRBPages         int // 0 leaves the choice to the runtime
	PerfMaps            bool
	MaxHeldBytes        int
	MapOrder            MapOrder
	PrintMapsOnExit     bool
	RuntimeFrames       bool
	PythonFrames        bool
	ShowDebugInfo       bool
	Sideband            bool
	StackBufferBytes    int
	StackMode           types.StackMode
	StrTruncTrailer     string
	UnstableDwUstack    Strictness
	UnstableImport      Strictness
	UnstableTSeries     Strictness
	UnstableTypeinfo    Strictness
	Unwind              Unwind
	UnwindTableBytes    int
	UseBlazesym         bool
}

// SymbolCache says who shares resolved user symbols.
type SymbolCache string

// The values of cache_user_symbols.
const (
	CacheDefault    SymbolCache = "DEFAULT" // CachePerProgram with ASLR off, else CachePerPID
	CachePerPID     SymbolCache = "PER_PID"
	CachePerProgram SymbolCache = "PER_PROGRAM"
	CacheNone       SymbolCache = "NONE"
)

// Strictness is the response to a missing probe or an unstable feature.
type Strictness string

// The responses. Ignore is for missing probes, and Enable for features.
const (
	Error  Strictness = "error"
	Warn   Strictness = "warn"
	Ignore Strictness = "ignore"
	Enable Strictness = "enable"
)

// Unwind picks the walker of user stacks.
type Unwind string

// The values of unwind.
const (
	UnwindAuto Unwind = "auto"
	UnwindUser Unwind = "user"
	UnwindFP   Unwind = "fp"
)

// Default returns the settings of a script that changes none.
func Default() *Config {
	c := new(Config)
	for _, s := range Settings() {
		if err := s.Set(c, s.Default); err != nil {
			panic(err)
		}
	}
	return c
}

// Differences returns the settings that have another value in c than in other.
func (c *Config) Differences(other *Config) []Setting {
	return slices.DeleteFunc(slices.Clone(Settings()), func(s Setting) bool { return s.Get(c) == s.Get(other) })
}

// Find returns the setting that a config block calls name: in any case, with or
// without an environment variable's prefix, and by its present or a former name.
func Find(name string) (Setting, bool) {
	name = strings.ToLower(name)
	for _, prefix := range environmentPrefixes {
		name = strings.TrimPrefix(name, strings.ToLower(prefix))
	}
	for _, s := range Settings() {
		if s.Name == name || s.Formerly == name && name != "" {
			return s, true
		}
	}
	return Setting{}, false
}

var environmentPrefixes = [...]string{"BPFTRACE_", "SONDE_"}

// ApplyEnvironment overrides c with the variables that lookup finds.
func (c *Config) ApplyEnvironment(lookup func(string) (string, bool)) error {
	for _, prefix := range environmentPrefixes {
		for _, s := range Settings() {
			for _, name := range [...]string{s.Formerly, s.Name} {
				variable := prefix + strings.ToUpper(name)
				if text, ok := lookup(variable); ok && name != "" {
					if err := s.Set(c, text); err != nil {
						return fmt.Errorf("%s: %w", variable, err)
					}
				}
			}
		}
	}
	return nil
}

// A MapOrder is that of a map's rows when it is printed.
type MapOrder string

// The orders. ByValue is bpftrace's.
const (
	ByValue MapOrder = "value"
	ByKey   MapOrder = "key"
)
