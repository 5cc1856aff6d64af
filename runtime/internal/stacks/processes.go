package stacks

import (
	"fmt"
	"iter"
	"math/bits"
	"time"

	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/runtime/internal/runtimes/all"
	"sonde/runtime/internal/sideband"
	"sonde/usym/perfmap"
	"sonde/usym/space"
	"sonde/usym/store"
)

// processes knows what each had mapped at any recent time, and so ties a frame to its file or its perf map.
type processes struct {
	walker  *walker.Walker
	options *Options
	code    *codeFiles
	uprobes uprobes

	// These are nil until start, and the last two may stay so.
	files    *store.Store
	history  *space.History
	records  *sideband.Reader
	perfMaps *perfmap.Maps
}

func (p *processes) started() bool { return p.history != nil }

// start reads in the running processes. It returns the source of later changes, if there is one: call sync when that has some.
func (p *processes) start(onMapping func(pid int, mapping space.Mapping), unhurried bool) *sideband.Reader {
	settings, warn := p.options.Config, p.options.Warn
	cache, chosen := map[config.SymbolCache]store.CacheMode{
		config.CachePerPID: store.PerPID, config.CachePerProgram: store.PerProgram, config.CacheNone: store.NoCache,
	}[settings.CacheUserSymbols]
	if !chosen {
		cache = store.DefaultCacheMode()
	}
	p.files = store.New(store.Options{
		Cache: cache, Demangle: settings.CppDemangle, Lines: settings.ShowDebugInfo, Sparing: p.options.Sparing, Late: unhurried,
		DebugFolders: p.options.DebugFolders, Warn: warn, Names: all.Names, Rules: all.Rules,
	})
	if settings.PerfMaps {
		p.perfMaps = perfmap.New(warn)
		if p.walker.Keys() {
			p.perfMaps.Watcher = p.walker
		}
	}
	p.history = space.New(p.files, p.openRecords(unhurried))
	p.history.OnMapping = onMapping
	p.history.OnGap = func() {
		warn("the kernel dropped records of processes' mappings, so frames of that moment may have no names; raise stack_buffer_bytes")
	}
	if p.options.Target != 0 {
		p.history.Follow(p.options.Target)
	}
	if !p.options.OnlyTarget {
		p.history.FollowAll()
	} else if p.options.Family != nil {
		p.history.FollowListed(p.options.Family)
	}
	return p.records
}

// openRecords returns nil if there are to be no side-band records.
func (p *processes) openRecords(unhurried bool) space.Source {
	if !p.options.Config.Sideband {
		return nil
	}
	warn := func(err error) {
		p.options.Warn(fmt.Sprintf("frames of processes that exit may be left unnamed: %v", err))
	}
	scale := 1 << bits.Len(uint((p.options.Config.StackBufferBytes-1)/config.Default().StackBufferBytes))
	records, err := sideband.Open(sideband.Options{Scale: scale, Batched: unhurried, Warn: warn})
	if err != nil {
		warn(err)
		return nil
	}
	p.records = records
	return records
}

func (p *processes) sync() {
	if p.started() {
		p.history.Sync()
	}
}

// expire lets go of the processes that no record can speak of, once all from before now have been read.
func (p *processes) expire(now uint64) {
	// This is far more than lies between a record's time and its place in the buffer.
	const recordDelay = uint64(time.Second)
	if p.started() {
		p.history.Forget(now - recordDelay)
	}
	p.perfMaps.Tidy()
}

// viewOf returns the address space of an arrival. Where the process left no record, the
// probe's file stands in.
func (p *processes) viewOf(a *arrival) space.View {
	view := p.history.At(int(a.header.Pid), a.header.Time)
	if _, recorded := view.Mapping(a.header.ProbeAddress); recorded {
		return view
	}
	if len(a.frames) > 0 && a.header.Kind == walker.KindUser {
		if first := a.frames[0]; p.code.byKey(first.File) != nil {
			return view.WithProbe(p.code.byKey(first.File), uint64(first.Offset), first.Address)
		}
	}
	return p.uprobes.addTo(view, a.header.Probe, a.header.ProbeAddress)
}

// locate finds a frame's file. The kernel's key is certain, and the history is asked
// for a file that has no key yet.
func (p *processes) locate(view space.View, frame walker.Frame) store.Frame {
	kind := kindOf(frame.Exact != 0)
	if file := p.code.byKey(frame.File); file != nil {
		// Containers share the key of a file in their image. One that writes to it has its own copy, and so has the descriptor that came from there.
		if file.OverwrittenBy(view.Time()) {
			if mapping, _ := view.Mapping(within(frame.Address, kind)); mapping.File != nil && p.code.rebind(frame.File, mapping.File) {
				file = mapping.File
			}
		}
		return store.Frame{File: file, Offset: uint64(frame.Offset), Kind: kind}
	}
	mapping, mapped := view.Mapping(within(frame.Address, kind))
	if !mapped || mapping.File == nil || p.code.contradicts(frame.File, mapping.File) {
		return store.Frame{Kind: kind}
	}
	recorded := mapping.Frame(frame.Address, kind)
	if frame.File != 0 {
		if uint32(recorded.Offset) != frame.Offset {
			return store.Frame{Kind: kind}
		}
		p.code.learn(frame.File, recorded.File)
	}
	return recorded
}

// locateSymbol is locate for the argument of usym. Only the history knows a variable's address within its file.
func (p *processes) locateSymbol(view space.View, frame walker.Frame) store.Frame {
	found := p.locate(view, frame)
	if data, ok := view.Symbol(frame.Address); ok && data.Kind == store.Data && p.holdsVariables(view, frame, data.File) {
		return data
	}
	return found
}

// holdsVariables reports whether the argument of usym can be among a file's variables. The history
// does not hear that a library has been unloaded, but the kernel has then found other memory there.
func (p *processes) holdsVariables(view space.View, frame walker.Frame, file *store.File) bool {
	if frame.File != walker.AnonymousDataKey {
		return !p.code.contradicts(frame.File, file)
	}
	return file == view.Program() || frame.FileBefore() != 0 && !p.code.contradicts(frame.FileBefore(), file)
}

// contradicted returns the files that the history has where the kernel found others.
func (p *processes) contradicted(view space.View, frames []walker.Frame) (files []*store.File) {
	for _, frame := range frames {
		if frame.Runtime != 0 {
			continue
		}
		mapping, _ := view.Mapping(within(frame.Address, kindOf(frame.Exact != 0)))
		// The history can tell when a program has moved its code to another offset of another file.
		moved := p.records != nil && uint32(mapping.Frame(frame.Address, store.Exact).Offset) != frame.Offset
		if mapping.File != nil && !moved && p.code.contradicts(frame.File, mapping.File) {
			files = append(files, mapping.File)
		}
	}
	return files
}

// hold keeps the name of a place, whatever becomes of its process or its file.
func (p *processes) hold(at place) {
	if at.File != nil {
		p.files.Hold(at.Frame)
	} else if at.perfMap != nil {
		at.perfMap.Hold(within(at.address, at.Kind))
	}
}

func (p *processes) release(at place) {
	if at.File != nil {
		p.files.Release(at.Frame)
	} else if at.perfMap != nil {
		at.perfMap.Release(within(at.address, at.Kind))
	}
}

// forgetNames keeps the names of the places that have been released from adding up.
func (p *processes) forgetNames() {
	if p.started() {
		p.files.ForgetNames()
	}
}

func (p *processes) counters() (list []counter) {
	if p.started() {
		for _, more := range []iter.Seq2[string, uint64]{p.history.Counters(), p.files.Counters(), p.perfMaps.Counters()} {
			list = appendCounters(list, "", more)
		}
	}
	return list
}

func (p *processes) close() {
	if p.records != nil {
		p.records.Close()
	}
	if p.started() {
		p.code.close()
		p.files.Close()
		p.perfMaps.Close()
	}
	p.history, p.records = nil, nil
}

func kindOf(exact bool) store.Kind {
	if exact {
		return store.Exact
	}
	return store.Return
}

// within returns an address in a frame's own instruction.
func within(address uint64, kind store.Kind) uint64 {
	if kind == store.Return {
		return address - 1
	}
	return address
}
