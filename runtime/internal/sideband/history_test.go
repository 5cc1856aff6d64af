package sideband_test

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"sonde/runtime/internal/sideband"
	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/store"
)

// Each pair has different names at the same addresses.
const buildActors = `actor=$(realpath -m $SRC/../../../../tests/workloads/actor.c)
for name in one two; do
	gcc -pthread -no-pie -DNAME=$name $actor -ldl -o $name
	gcc -pthread -shared -fPIC -DNAME=lib_$name $actor -o $name.so
done
gcc -pthread -pie -fPIE -DNAME=pie $actor -ldl -o pie`

// tracer is what the runtime puts together. It follows only what the test starts.
type tracer struct {
	files   *store.Store
	history *space.History
}

func newTracer(t *testing.T, recorded bool, mode store.CacheMode) *tracer {
	need.Root(t)
	var source space.Source
	if recorded {
		records, err := sideband.Open(sideband.Options{Warn: func(err error) { t.Error(err) }})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(records.Close)
		source = records
	}
	files := store.New(store.Options{Cache: mode})
	t.Cleanup(files.Close)
	return &tracer{files, space.New(files, source)}
}

type event struct {
	pid           int
	time, address uint64
}

// play runs a shell script, and returns its events. atPause is called, with the
// latest event, each time that an actor pauses.
func play(t *testing.T, folder, script string, atPause func(latest event)) (events []event) {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Stderr = folder, os.Stderr
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	latest := event{pid: command.Process.Pid}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if lines.Text() == "paused" {
			atPause(latest)
			fmt.Fprintln(input)
			continue
		}
		if _, err := fmt.Sscan(lines.Text(), &latest.pid, &latest.time, &latest.address); err != nil {
			t.Errorf("%q: %v", lines.Text(), err)
		}
		events = append(events, latest)
	}
	if err := command.Wait(); err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return events
}

func (tr *tracer) name(view space.View, e event) string {
	frame, ok := view.Symbol(e.address)
	if !ok {
		return "?"
	}
	return cmp.Or(tr.files.Name(frame, e.pid).Symbol, "?")
}

func (tr *tracer) names(events []event) string {
	tr.history.Sync()
	var names []string
	for _, e := range events {
		names = append(names, tr.name(tr.history.At(e.pid, e.time), e))
	}
	return strings.Join(names, " ")
}

// Records are drained only when an actor pauses, and events are named after all have exited.
func TestProcessesThatStartLater(t *testing.T) {
	built := fixture.Build(t, buildActors, "gcc", "unshare")
	const contained = `mkdir in; unshare -m sh -ec 'mount -t tmpfs tmpfs in; %s'`
	for name, c := range map[string]struct{ script, want string }{
		"exit":                   {"./pie event data", "pie variable"},
		"exec":                   {"./one event exec ./two event", "one two"},
		"fork":                   {"./pie fork fork event", "pie"},
		"pid reuse":              {"./one event >first; cat first; ./two fork-as $(cat first) event", "one two"},
		"dlclose, dlopen":        {"./pie open ./one.so lib_one event close open ./two.so lib_two event", "lib_one lib_two"},
		"dlclose, anonymous":     {"./pie open ./one.so lib_one event close anonymous event pause", "lib_one ?"},
		"deleted":                {"./one event pause; rm one", "one"},
		"rebuilt":                {"./one event pause; rm one; cp two one; sleep 0.02; ./one event", "one two"},
		"rebuilt before reading": {"./one event; sleep 0.03; rm one; cp two one; sleep 0.02; ./one event", "? two"},
		"memfd":                  {"./one memfd two event pause", "two"},
		"moved program":          {"./pie move event", "pie"},
		"moved library":          {"./pie open ./one.so lib_one move event pause", "lib_one"},
		"container":              {fmt.Sprintf(contained, "cp two in/app; in/app event pause"), "two"},
		"gone from a container":  {fmt.Sprintf(contained, "cp two in/app; sleep 0.02; in/app event; ./one pause"), "two"},
		"container that is gone": {fmt.Sprintf(contained, "mount --bind two one; ./one event"), "?"},
		"lost records":           {"./one event flood exec ./two event; ./pie pause event pause", "one ? pie"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := fixture.Build(t, "cp "+built+"/* .; sleep 0.02")
			tr := newTracer(t, true, store.PerPID)
			tr.history.Follow(os.Getpid())
			told := false
			tr.history.OnGap = func() { told = true }
			events := play(t, folder, "./pie pause; "+c.script+"; ./pie pause", func(latest event) {
				tr.history.Sync()
				tr.history.At(latest.pid, latest.time)
			})
			if got := tr.names(events); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if name == "lost records" && !told {
				t.Error("the loss is not reported")
			}
		})
	}
}

func TestProcessesThatRanBefore(t *testing.T) {
	built := fixture.Build(t, buildActors, "gcc", "unshare")
	for name, c := range map[string]struct{ script, meanwhile, want string }{
		"exit":               {"./pie pause event data", "", "pie variable"},
		"exec":               {"./one pause event exec ./two event", "", "one two"},
		"fork":               {"./pie pause fork event", "", "pie"},
		"deleted":            {"./one pause event", "rm one", "one"},
		"replaced":           {"./one pause event", "mv two one", "one"},
		"memfd":              {"./one memfd two pause event", "", "two"},
		"main thread exited": {"./pie leave-main pause event", "rm pie; sleep 0.05", "pie"},
		"moved code":         {"./pie move pause event", "", "pie"},
		"container":          {"unshare -m sh -ec 'mount --bind two one; exec ./one pause event'", "", "two"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := fixture.Build(t, "cp "+built+"/* .; sleep 0.02")
			var tr *tracer
			events := play(t, folder, "exec "+c.script, func(e event) {
				fixture.Run(t, folder, c.meanwhile)
				tr = newTracer(t, true, store.PerPID)
				tr.history.Follow(e.pid)
			})
			if got := tr.names(events); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestWithoutRecords(t *testing.T) {
	folder := fixture.Build(t, buildActors, "gcc", "setarch")
	t.Run("read when asked", func(t *testing.T) {
		tr := newTracer(t, false, store.PerPID)
		var names []string
		play(t, folder, "./one event pause event pause exec ./two event pause event pause", func(e event) {
			names = append(names, tr.names([]event{e}))
		})
		// The third event lies between readings that disagree.
		if got := strings.Join(names, " "); got != "one one ? two" {
			t.Errorf("got %s", got)
		}
	})
	for _, c := range []struct{ launcher, program string }{{"", "pie"}, {"setarch -R", "pie"}, {"", "one"}} {
		t.Run("ELF fallback "+c.launcher+" "+c.program, func(t *testing.T) {
			tr, image := newTracer(t, false, store.PerPID), fixture.Open(t, folder, c.program)
			file, err := tr.files.Add(image)
			if err != nil {
				t.Fatal(err)
			}
			offset, _ := image.Offset(fixture.Symbol(t, image, c.program).Address)
			events := play(t, folder, c.launcher+" ./"+c.program+" event data", nil)
			view := tr.history.At(events[0].pid, events[0].time)
			probed := view.WithProbe(file, offset, events[0].address)
			got := fmt.Sprint(tr.name(view, events[0]), " ", tr.name(probed, events[0]), " ", tr.name(probed, events[1]))
			if want := "? " + c.program + " variable"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestWaitEndsOnRecordsAndOnClose(t *testing.T) {
	need.Root(t)
	records, err := sideband.Open(sideband.Options{Warn: func(err error) { t.Error(err) }})
	if err != nil {
		t.Fatal(err)
	}
	woken := make(chan bool)
	go func() {
		for records.Wait() {
			woken <- true
		}
		close(woken)
	}()
	fixture.Build(t, "true")
	if !<-woken {
		t.Error("Wait ended before Close")
	}
	records.Close()
	for range woken { // until Wait returns false
	}
}

var processes = flag.Int("processes", 400, "how many short-lived processes TestFootprintStaysFlat starts in each cache mode")

func TestFootprintStaysFlat(t *testing.T) {
	folder := fixture.Build(t, buildActors+"; sleep 0.02", "gcc")
	for _, mode := range []store.CacheMode{store.PerPID, store.PerProgram, store.NoCache} {
		tr := newTracer(t, true, mode)
		tr.history.Follow(os.Getpid())
		var firstHeap uint64
		var firstDescriptors int
		const batch = 100
		for round := range *processes / batch {
			events := play(t, folder, fmt.Sprintf("for i in $(seq %d); do ./pie event; [ $((i %% 20)) = 0 ] && ./pie pause; done", batch), func(event) { tr.history.Sync() })
			if got := strings.Count(tr.names(events), "pie"); got != batch && maps.Collect(tr.history.Counters())["spaces.record_gaps"] == 0 {
				t.Fatalf("%d of %d events are named", got, batch)
			}
			for range 2 {
				tr.history.Forget(procfs.Now())
			}
			heap, descriptors := footprint()
			if round == 0 {
				firstHeap, firstDescriptors = heap, descriptors
			}
			left := maps.Collect(tr.history.Counters())["spaces.processes"]
			if heap > firstHeap+256<<10 || descriptors > firstDescriptors || left != 1 {
				t.Fatalf("mode %d, round %d: heap %d to %d, descriptors %d to %d, %d processes", mode, round, firstHeap, heap, firstDescriptors, descriptors, left)
			}
		}
	}
}

func footprint() (heap uint64, descriptors int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	entries, _ := os.ReadDir("/proc/self/fd")
	return stats.HeapAlloc, len(entries)
}
