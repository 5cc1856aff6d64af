package store_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sonde/tests/fixture"
	"sonde/usym/procfs"
	"sonde/usym/store"
)

const buildFull = "gcc -O2 -g -Wl,--build-id $SRC/prog.c -o full; "

// files is a store whose warnings are kept.
type files struct {
	*store.Store
	warnings []string
}

func newFiles(t testing.TB, options store.Options) *files {
	s := &files{}
	options.Warn = func(message string) { s.warnings = append(s.warnings, message) }
	s.Store = store.New(options)
	t.Cleanup(s.Close)
	return s
}

// mapping is what the kernel would record of a process that maps a file now, and exits.
func mapping(t testing.TB, folder, name string) store.Mapping {
	path := filepath.Join(folder, name)
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		t.Fatal(err)
	}
	// A file that changed within a tick before it was mapped may as well have changed after.
	time.Sleep(time.Until(time.Unix(stat.Ctim.Unix()).Add(11 * time.Millisecond)))
	return store.Mapping{Path: path, Device: stat.Dev, Inode: stat.Ino, Time: procfs.Now()}
}

// offsetOf returns the file offset of a symbol in the unstripped build.
func offsetOf(t testing.TB, folder, symbol string) uint64 {
	full := fixture.Open(t, folder, "full")
	offset, _ := full.Offset(fixture.Symbol(t, full, symbol).Address)
	return offset
}

func (s *files) counter(name string) uint64 { return maps.Collect(s.Counters())[name] }

func show(name store.Name) string {
	line := func(s store.Source) string {
		if s.Line == 0 {
			return ""
		}
		return fmt.Sprintf("@%s:%d", filepath.Base(s.File), s.Line)
	}
	text := ""
	for _, inlined := range name.Inlined {
		text += inlined.Function + line(inlined.Source) + " in "
	}
	return fmt.Sprintf("%s%s+%d%s", text, name.Symbol, name.Offset, line(name.Source))
}

const (
	withLines = "say@prog.c:10 in hidden+5@prog.c:14"
	unnamed   = "+5"
)

func TestSourcesOfNames(t *testing.T) {
	const (
		split  = "objcopy --only-keep-debug full prog.debug; "
		linked = split + "objcopy --strip-all --add-gnu-debuglink=prog.debug full prog; "
		noID   = "objcopy -R .note.gnu.build-id full; "
		other  = "gcc -O2 -g -DNAME=wrong $SRC/prog.c -o prog.debug; "
		byID   = `id=$(readelf -n full | sed -n 's/.*Build ID: //p'); d=extra/.build-id/${id%${id#??}}; mkdir -p $d; `
	)
	base := fixture.Build(t, buildFull, "gcc", "objcopy", "readelf", "xz", "dwz")
	for name, c := range map[string]struct{ script, want string }{
		"symtab":                     {"strip -g full -o prog", "hidden+5"},
		"DWARF":                      {"cp full prog", withLines},
		"nothing":                    {"strip full -o prog", unnamed},
		"debuglink":                  {linked, withLines},
		"debuglink in .debug":        {linked + "mkdir .debug; mv prog.debug .debug", withLines},
		"debuglink by checksum":      {noID + linked, withLines},
		"another build's file":       {linked + other, unnamed},
		"another checksum":           {noID + linked + other, unnamed},
		"a damaged copy comes first": {linked + "mkdir .debug; cp prog.debug .debug; truncate -s 3000 prog.debug", withLines},
		"build-id folder":            {split + byID + "mv prog.debug $d/${id#??}.debug; strip full -o prog", withLines},
		"plain folder":               {split + "mkdir extra; mv prog.debug extra; strip full -o prog", withLines},
		"compressed debug file":      {"objcopy --compress-debug-sections full; " + linked, withLines},
		"dwz":                        {"cp full twin; dwz -m shared -M shared full twin; " + linked, withLines},
		"MiniDebugInfo":              {split + "strip -g prog.debug; xz prog.debug; objcopy -S --add-section .gnu_debugdata=prog.debug.xz full prog", "hidden+5"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := fixture.Build(t, "cp "+base+"/full .; "+c.script)
			s := newFiles(t, store.Options{Lines: true, DebugFolders: []string{"+extra"}})
			frame := store.Frame{File: s.Find(mapping(t, folder, "prog")), Offset: offsetOf(t, base, "hidden") + 5}
			if got := show(s.Name(frame, 1)); got != c.want || s.warnings != nil {
				t.Errorf("got %s, want %s; warnings: %q", got, c.want, s.warnings)
			}
		})
	}
}

func TestPartlyStrippedSymtabFallsBackOnDynsym(t *testing.T) {
	folder := fixture.Build(t, "gcc -O2 -rdynamic $SRC/prog.c -o full; strip -K hidden full -o prog", "gcc", "strip")
	s := newFiles(t, store.Options{})
	file := s.Find(mapping(t, folder, "prog"))
	for _, name := range []string{"hidden", "main"} {
		if got := s.Name(store.Frame{File: file, Offset: offsetOf(t, folder, name)}, 1).Symbol; got != name {
			t.Errorf("%s is named %q", name, got)
		}
	}
}

func TestEdgesOfSymbols(t *testing.T) {
	folder := fixture.Build(t, buildFull+"strip -g -N follower full -o prog", "gcc", "strip")
	s := newFiles(t, store.Options{})
	file, full := s.Find(mapping(t, folder, "prog")), fixture.Open(t, folder, "full")
	end := offsetOf(t, folder, "hidden") + fixture.Symbol(t, full, "hidden").Size
	for want, frame := range map[string]store.Frame{
		"sizeless+2": {Offset: offsetOf(t, folder, "sizeless") + 2},
		"+1":         {Offset: offsetOf(t, folder, "follower") + 1},
		"+0":         {Offset: end},
		fmt.Sprint("hidden+", end-offsetOf(t, folder, "hidden")): {Offset: end, Kind: store.Return},
		"table+4":     {Offset: fixture.Symbol(t, full, "table").Address + 4, Kind: store.Data},
		"puts@plt+11": {Offset: full.Section(".plt").Offset + 16 + 11},
	} {
		frame.File = file
		if got := show(s.Name(frame, 1)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLabelEndsWithItsInstructions(t *testing.T) {
	// Without unwind rules, only the code shows that the start-up files' last label has ended.
	folder := fixture.Build(t, "gcc -fno-asynchronous-unwind-tables $SRC/prog.c -o full; strip -N hidden full -o prog", "gcc", "strip")
	s := newFiles(t, store.Options{})
	file := s.Find(mapping(t, folder, "prog"))
	for symbol, want := range map[string]string{"frame_dummy": "frame_dummy", "hidden": ""} {
		if got := s.Name(store.Frame{File: file, Offset: offsetOf(t, folder, symbol) + 4}, 1); got.Symbol != want {
			t.Errorf("%s: got %s", symbol, show(got))
		}
	}
}

func TestOverwrittenDebugFileLendsNoLines(t *testing.T) {
	folder := fixture.Build(t, buildFull+`objcopy --only-keep-debug full debug; objcopy -S --add-gnu-debuglink=debug full prog
		(echo; cat $SRC/prog.c) >prog.c; gcc -O2 -g prog.c -o decoy; objcopy --only-keep-debug decoy`, "gcc", "objcopy")
	s := newFiles(t, store.Options{Lines: true})
	frame := store.Frame{File: s.Find(mapping(t, folder, "prog")), Offset: offsetOf(t, folder, "hidden") + 5}
	s.Hold(frame)
	fixture.Run(t, folder, "cp decoy debug")
	if got := show(s.Name(frame, 1)); got != "hidden+5" || len(s.warnings) > 0 {
		t.Errorf("got %s and %q", got, s.warnings)
	}
}

func TestAliasesInLibc(t *testing.T) {
	folder := fixture.Build(t, "cp $(gcc -print-file-name=libc.so.6) full", "gcc")
	s := newFiles(t, store.Options{})
	file := s.Find(mapping(t, folder, "full"))
	for _, want := range []string{"malloc", "free", "write", "puts", "__libc_start_main"} {
		if got := s.Name(store.Frame{File: file, Offset: offsetOf(t, folder, want)}, 1).Symbol; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBadFilesCostOneWarning(t *testing.T) {
	base := fixture.Build(t, buildFull, "gcc")
	for name, script := range map[string]string{
		"truncated": "head -c 9000 $FULL >prog",
		"header":    "head -c 30 $FULL >prog",
		"text":      "echo hello >prog",
		"symbol table": `cp $FULL prog; at=$(readelf -h prog | awk '/Start of section/ { print $5 }'); n=$(readelf -S prog | sed -n 's/.*\[\(..\)\] .symtab.*/\1/p')
			printf '\377\377\377' | dd of=prog bs=1 seek=$((at + 64 * n + 24)) conv=notrunc`,
		"FIFO for the debug file": "touch link; objcopy -S --add-gnu-debuglink=link $FULL prog; rm link; mkfifo link",
		"FIFO":                    "mkfifo prog",
	} {
		t.Run(name, func(t *testing.T) {
			folder := fixture.Build(t, "FULL="+base+"/full; "+script)
			s := newFiles(t, store.Options{Lines: true})
			seen := mapping(t, folder, "prog")
			if s.Find(seen); s.warnings != nil {
				t.Errorf("warned before any frame: %q", s.warnings)
			}
			for i := range 3 {
				frame := store.Frame{File: s.Find(seen), Offset: offsetOf(t, base, "hidden") + uint64(i)}
				if s.Hold(frame); s.Name(frame, 1).Symbol != "" {
					t.Errorf("got %v", s.Name(frame, 1))
				}
			}
			if len(s.warnings) != 1 || !strings.Contains(s.warnings[0], folder) {
				t.Errorf("warnings: %q", s.warnings)
			}
		})
	}
}

func TestHeldFramesOutliveTheirFile(t *testing.T) {
	base := fixture.Build(t, buildFull+"gcc -O2 -g -DNAME=wrong $SRC/prog.c -o decoy", "gcc")
	for name, c := range map[string]struct{ script, want string }{
		"deleted":     {"rm prog", withLines},
		"replaced":    {"mv decoy prog", withLines},
		"overwritten": {"cp decoy prog", "hidden+5"},
		"truncated":   {": >prog", "hidden+5"},
	} {
		for _, closed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", closed ", closed), func(t *testing.T) {
				folder := fixture.Build(t, fmt.Sprintf("cp %s/* .; cp full prog; touch -d yesterday prog", base))
				s := newFiles(t, store.Options{Lines: true, MaxOpen: 1})
				frame := store.Frame{File: s.Find(mapping(t, folder, "prog")), Offset: offsetOf(t, base, "hidden") + 5}
				s.Hold(frame)
				fixture.Run(t, folder, c.script)
				if closed {
					s.Find(mapping(t, folder, "full"))
				}
				if got := show(s.Name(frame, 1)); got != c.want || (s.counter("files.closed") == 1) != closed {
					t.Errorf("got %s, want %s; closed %d", got, c.want, s.counter("files.closed"))
				}
			})
		}
	}
}

func TestReleasedFramesAreForgotten(t *testing.T) {
	folder := fixture.Build(t, buildFull+"cp full prog", "gcc")
	s := newFiles(t, store.Options{MaxOpen: 1})
	twice := store.Frame{File: s.Find(mapping(t, folder, "prog")), Offset: offsetOf(t, folder, "hidden")}
	once := store.Frame{File: twice.File, Offset: twice.Offset + 1}
	s.Hold(twice)
	for _, frame := range []store.Frame{once, twice} {
		s.Hold(frame)
		s.Release(frame)
	}
	fixture.Run(t, folder, "rm prog")
	s.Find(mapping(t, folder, "full"))
	if kept, released := s.Name(twice, 1).Symbol, s.Name(once, 1).Symbol; kept != "hidden" || released != "" {
		t.Errorf("got %q and %q", kept, released)
	}
}

func TestLongNamesDoNotFillTheCache(t *testing.T) {
	folder := fixture.Build(t, `name=$(printf %060000d 0 | tr 0 a); echo "$name: .fill 2000; .size $name, 2000" | gcc -shared -nostdlib -xassembler - -o long`, "gcc")
	s := newFiles(t, store.Options{})
	file, start := s.Find(mapping(t, folder, "long")), fixture.Open(t, folder, "long").Section(".text").Offset
	for i := range uint64(2000) {
		if name := s.Name(store.Frame{File: file, Offset: start + i}, 1); len(name.Symbol) != 60000 {
			t.Fatalf("a name of %d bytes", len(name.Symbol))
		}
	}
	if kept := s.counter("symbols.cache_entries"); kept*60000 > 65<<20 {
		t.Errorf("%d names are kept", kept)
	}
}

func TestAnotherFileLendsNoNames(t *testing.T) {
	base := fixture.Build(t, buildFull+"gcc -O2 -g -DNAME=wrong $SRC/prog.c -o decoy", "gcc")
	for _, script := range []string{"mv decoy prog", "rm prog; cp decoy prog", "cp decoy prog", "cp -p decoy prog"} {
		for _, opened := range []bool{false, true} {
			folder := fixture.Build(t, fmt.Sprintf("cp %s/* .; cp full prog", base))
			s := newFiles(t, store.Options{MaxOpen: 1})
			seen := mapping(t, folder, "prog")
			var file *store.File
			if opened {
				file = s.Find(seen)
				s.Find(mapping(t, folder, "full"))
			}
			if fixture.Run(t, folder, script); !opened {
				file = s.Find(seen)
			}
			if got := s.Name(store.Frame{File: file, Offset: offsetOf(t, base, "hidden")}, 1); got.Symbol != "" {
				t.Errorf("%s, opened before %v: got %s", script, opened, got.Symbol)
			}
			if now := s.Find(mapping(t, folder, "prog")); s.Name(store.Frame{File: now, Offset: offsetOf(t, base, "hidden")}, 1).Symbol != "wrong" {
				t.Errorf("%s, opened before %v: the new file is not named", script, opened)
			}
		}
	}
}

func TestDescriptorsAreBounded(t *testing.T) {
	folder := fixture.Build(t, buildFull+"for i in $(seq 40); do cp full $i; done", "gcc")
	offset := offsetOf(t, folder, "hidden")
	descriptors := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	before, s := descriptors(), newFiles(t, store.Options{MaxOpen: 4})
	first := s.Find(mapping(t, folder, "1"))
	for i := 1; i <= 40; i++ {
		s.Hold(store.Frame{File: s.Find(mapping(t, folder, fmt.Sprint(i))), Offset: offset})
	}
	if name := s.Name(store.Frame{File: first, Offset: offset + 1}, 1); name.Symbol != "hidden" || s.Find(mapping(t, folder, "1")) != first {
		t.Errorf("a closed file was not found again: %v", name)
	}
	if open := descriptors() - before; open != 4 {
		t.Errorf("%d descriptors are open", open)
	}
	for range 2 {
		s.CloseUnused(func(f *store.File) bool { return f == first })
	}
	if open := descriptors() - before; open != 1 {
		t.Errorf("%d descriptors are open with one file in use", open)
	}
}

var cacheModes = map[string]store.CacheMode{"PER_PID": store.PerPID, "PER_PROGRAM": store.PerProgram, "NONE": store.NoCache}

func TestCacheModes(t *testing.T) {
	folder := fixture.Build(t, buildFull, "gcc")
	type counts struct{ hits, kept, keptAfterExit uint64 }
	for mode, want := range map[string]counts{"PER_PID": {2, 2, 1}, "PER_PROGRAM": {3, 1, 1}, "NONE": {}} {
		s := newFiles(t, store.Options{Cache: cacheModes[mode], Lines: true})
		frame := store.Frame{File: s.Find(mapping(t, folder, "full")), Offset: offsetOf(t, folder, "hidden") + 5}
		for _, pid := range []int{1, 1, 2, 2} {
			if got := show(s.Name(frame, pid)); got != withLines {
				t.Errorf("%s: got %s", mode, got)
			}
		}
		got := counts{hits: s.counter("symbols.cache_hits"), kept: s.counter("symbols.cache_entries")}
		s.ForgetProcess(1)
		if got.keptAfterExit = s.counter("symbols.cache_entries"); got != want {
			t.Errorf("%s: got %+v, want %+v", mode, got, want)
		}
	}
}

// BenchmarkCacheModes names 16 frames, ten times over, in each of many processes.
func BenchmarkCacheModes(b *testing.B) {
	folder := fixture.Build(b, buildFull, "gcc")
	for name, mode := range cacheModes {
		b.Run(name, func(b *testing.B) {
			s := newFiles(b, store.Options{Cache: mode, Lines: true})
			file, start := s.Find(mapping(b, folder, "full")), offsetOf(b, folder, "hidden")
			for i := 0; b.Loop(); i++ {
				s.Name(store.Frame{File: file, Offset: start + uint64(i%16)}, 1+i/160)
			}
		})
	}
}
