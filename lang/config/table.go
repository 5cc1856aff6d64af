package config

import (
	"math"
	"sync"

	"sonde/lang/types"
)

// MaxStringLength is the largest max_strlen.
const MaxStringLength = 1 << 20

// Settings returns the table of settings: bpftrace's in the order of its config record, then sonde's own.
var Settings = sync.OnceValue(func() []Setting { return append(bpftraceSettings(), ownSettings()...) })

func unstable(field func(*Config) *Strictness) value {
	return oneOf(field, Enable, Warn, Error, "true=enable", "false=error", "1=enable", "0=error")
}

func bpftraceSettings() []Setting {
	const most = math.MaxInt32
	return []Setting{
		{Name: "cpp_demangle", Default: "true", value: boolean(func(c *Config) *bool { return &c.CppDemangle }),
			Doc: "Demangle C++ and Rust names."},
		{Name: "lazy_symbolication", Late: true, Default: "true", value: boolean(func(c *Config) *bool { return &c.LazySymbolication }),
			Doc: "No effect: symbols always load when first needed."},
		{Name: "print_maps_on_exit", Late: true, Default: "true", value: boolean(func(c *Config) *bool { return &c.PrintMapsOnExit }),
			Doc: "Print every map when the run ends."},
		{Name: "use_blazesym", Late: true, Default: "false", value: boolean(func(c *Config) *bool { return &c.UseBlazesym }),
			Doc: "No effect: sonde names frames itself."},
		{Name: "show_debug_info", Default: "false", value: boolean(func(c *Config) *bool { return &c.ShowDebugInfo }),
			Doc: "Add files, lines and inlined frames to stacks."},
		{Name: "log_size", Late: true, Default: "1000000", value: number(0, most, func(c *Config) *int { return &c.LogSize }),
			Doc: "No effect: the verifier's log is kept whole."},
		{Name: "max_bpf_progs", Late: true, Default: "1024", value: number(0, most, func(c *Config) *int { return &c.MaxBPFProgs }),
			Doc: "The most programs that a script may compile to."},
		{Name: "max_cat_bytes", Late: true, Formerly: "cat_bytes_max", Default: "10240", value: number(0, most, func(c *Config) *int { return &c.MaxCatBytes }),
			Doc: "The most bytes that one `cat` prints."},
		{Name: "max_map_keys", Late: true, Formerly: "map_keys_max", Default: "131072", value: number(1, most, func(c *Config) *int { return &c.MaxMapKeys }),
			Doc: "The most keys in a map that is not declared with `let`."},
		{Name: "max_probes", Late: true, Default: "1024", value: number(0, most, func(c *Config) *int { return &c.MaxProbes }),
			Doc: "The most probes that a script may attach."},
		{Name: "max_strlen", Late: true, Formerly: "strlen", Default: "1024", value: number(1, MaxStringLength, func(c *Config) *int { return &c.MaxStrlen }),
			Doc: "Bytes that `str`, `buf` and `path` read at most."},
		{Name: "on_stack_limit", Late: true, Default: "32", value: number(0, most, func(c *Config) *int { return &c.OnStackLimit }),
			Doc: "No effect: a value goes to scratch memory only if the BPF stack has no room for it."},
		{Name: "perf_rb_pages", Default: "0", value: number(0, most, func(c *Config) *int { return &c.PerfRBPages }),
			Doc: "Pages in the buffer of output events. With 0, sonde chooses."},
		{Name: "str_trunc_trailer", Late: true, Default: "..", value: anyText(func(c *Config) *string { return &c.StrTruncTrailer }),
			Doc: "Printed after a string that was cut short."},
		{Name: "unstable_import_statement", Late: true, Formerly: "unstable_import", Default: "enable", value: unstable(func(c *Config) *Strictness { return &c.UnstableImport }),
			Doc: "Whether `import` is allowed."},
		{Name: "unstable_tseries", Late: true, Default: "warn", value: unstable(func(c *Config) *Strictness { return &c.UnstableTSeries }),
			Doc: "Whether `tseries` is allowed."},
		{Name: "unstable_typeinfo", Late: true, Default: "enable", value: unstable(func(c *Config) *Strictness { return &c.UnstableTypeinfo }),
			Doc: "Whether `typeinfo` is allowed."},
		{Name: "unstable_dw_ustack", Late: true, Default: "enable", value: unstable(func(c *Config) *Strictness { return &c.UnstableDwUstack }),
			Doc: "Whether `dw_ustack` is allowed."},
		{Name: "missing_probes", Late: true, Default: "error", value: oneOf(func(c *Config) *Strictness { return &c.MissingProbes }, Error, Warn, Ignore),
			Doc: "What to do about a probe that does not exist or cannot be attached."},
		{Name: "stack_mode", Late: true, Default: "bpftrace",
			value: oneOf(func(c *Config) *types.StackMode { return &c.StackMode }, types.BpftraceMode, types.PerfMode, types.RawMode, types.BuildIDMode, types.NamesMode),
			Doc:   "How stacks are printed, unless the call says otherwise."},
		{Name: "license", Late: true, Default: "GPL",
			value: oneOf(func(c *Config) *string { return &c.License }, "GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"),
			Doc:   "The licence that programs declare to the kernel."},
		{Name: "cache_user_symbols", Default: "1",
			value: oneOf(func(c *Config) *SymbolCache { return &c.CacheUserSymbols }, CachePerPID, CachePerProgram, CacheNone, "0="+CacheNone, "1="+CacheDefault),
			Doc:   "Who shares resolved names. 0 is `NONE`; 1 is `PER_PROGRAM` with ASLR off, else `PER_PID`."},
	}
}

func ownSettings() []Setting {
	return []Setting{
		{Name: "unwind", Default: "auto", value: oneOf(func(c *Config) *Unwind { return &c.Unwind }, UnwindAuto, UnwindUser, UnwindFP),
			Doc: "How `ustack` walks: in the kernel where it can, always in user space, or by frame pointers."},
		{Name: "max_stack_depth", Default: "512", value: number(1, 1024, func(c *Config) *int { return &c.MaxStackDepth }),
			Doc: "The most frames in a stack."},
		{Name: "max_snapshot_bytes", Default: "262144", value: number(4096, 1<<23, func(c *Config) *int { return &c.MaxSnapshotBytes }),
			Doc: "The most stack memory copied out for a walk in user space."},
		{Name: "stack_buffer_bytes", Default: "8388608", value: number(1<<16, 1<<30, func(c *Config) *int { return &c.StackBufferBytes }),
			Doc: "The buffer for new stacks and snapshots, rounded up to a power of two."},
		{Name: "unwind_table_bytes", Default: "67108864", value: number(4096, 1<<36, func(c *Config) *int { return &c.UnwindTableBytes }),
			Doc: "Kernel memory for unwinding rules."},
		{Name: "drop_error_only_stacks", Default: "false", value: boolean(func(c *Config) *bool { return &c.DropErrorOnlyStacks }),
			Doc: "Leave out stacks that are nothing but a `[truncated]` line."},
		{Name: "drop_stacks_through", value: anyText(func(c *Config) *string { return &c.DropStacksThrough }),
			Doc: "Leave out the rows whose stack has a function of this name. As in a probe, it may have wildcards and alternatives. One that starts with `!` exempts the stacks that have it."},
		{Name: "keep_stacks_through", value: anyText(func(c *Config) *string { return &c.KeepStacksThrough }),
			Doc: "Of the rows that have a stack, keep only those with a function of this name, written as for `drop_stacks_through`."},
		{Name: "drop_tracer_frames", Default: "false", value: boolean(func(c *Config) *bool { return &c.DropTracerFrames }),
			Doc: "Leave out the frames with which a `kstack` starts in a `rawtracepoint` or `fentry`: the probe's own, and those that call it. `len` and a limit still count them."},
		{Name: "max_held_bytes", Default: "33554432", value: number(1, 1<<40, func(c *Config) *int { return &c.MaxHeldBytes }),
			Doc: "The room for all that `speculate` holds back. When that is full, the key that has been held longest is dropped, and its events are counted."},
		{Name: "map_order", Default: "value", value: oneOf(func(c *Config) *MapOrder { return &c.MapOrder }, ByValue, ByKey),
			Doc: "Print a map's rows by rising `value`, or by `key`. The `top` of `print` still keeps the largest."},
		{Name: "drop_zero_rows", Default: "false", value: boolean(func(c *Config) *bool { return &c.DropZeroRows }),
			Doc: "Leave out the rows whose value is 0, in maps that have keys."},
		{Name: "max_series", Default: "10000", value: number(1, 1<<20, func(c *Config) *int { return &c.MaxSeries }),
			Doc: "The most series that one map gives to a collector. Each bucket of a histogram is one."},
		{Name: "sideband", Default: "true", value: boolean(func(c *Config) *bool { return &c.Sideband }),
			Doc: "Follow mmap, exec, fork and exit, so that frames keep their names after a process changes or ends."},
		{Name: "perf_maps", Default: "true", value: boolean(func(c *Config) *bool { return &c.PerfMaps }),
			Doc: "Name generated code from the `/tmp/perf-PID.map` that a JIT compiler writes."},
		{Name: "runtime_frames", Default: "true", value: boolean(func(c *Config) *bool { return &c.RuntimeFrames }),
			Doc: "Show the frames of interpreters and JIT compilers that sonde knows in `ustack`."},
		{Name: "python_frames", Default: "true", value: boolean(func(c *Config) *bool { return &c.PythonFrames }),
			Doc: "Show CPython's frames in `ustack`."},
	}
}
