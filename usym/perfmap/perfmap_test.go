package perfmap

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"sonde/tests/need"
	"sonde/usym/procfs"
)

func TestIndexAgreesWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var x index
	var all []entry
	for i := range 2000 {
		e := entry{function{1 + random.Uint64N(1<<22), fmt.Sprint("f ", i)}, 1 + random.Uint64N(1<<random.IntN(14)), int64(i + 1)}
		all = append(all, e)
		parsed, _ := parse(fmt.Appendf(nil, "%x %x %s\n", e.start, e.size, e.name), e.position)
		x.add(parsed, 0)
		position := random.Int64N(2 * e.position)
		near := all[random.IntN(len(all))]
		for _, address := range []uint64{near.start - 1, near.start, near.start + near.size - 1, near.start + near.size} {
			var last, next entry
			for _, e := range all {
				if holds := address-e.start < e.size; holds && e.position <= position {
					last = e
				} else if holds && next.name == "" {
					next = e
				}
			}
			if before, after := x.lastUpTo(address, position), x.firstAfter(address, position); before != last || after != next {
				t.Fatalf("%#x is in %v and then %v, want %v and %v", address, before, after, last, next)
			}
		}
	}
}

// ownMap makes the test's own process the writer of a map.
func ownMap(t *testing.T, text string) (path string) {
	path = owner{pid: os.Getpid()}.path()
	t.Cleanup(func() { os.Remove(path) })
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func follow(t *testing.T) *Map {
	maps := New(func(message string) { t.Error(message) })
	t.Cleanup(maps.Close)
	return maps.Of(os.Getpid(), 1)
}

func expect(t *testing.T, m *Map, address uint64, want string) {
	t.Helper()
	m.Refresh()
	if got, _ := m.Find(address, m.UseAt(address, m.At(procfs.Now(), 0))); got != want {
		t.Errorf("%#x is in %q, want %q", address, got, want)
	}
}

func TestFollowsTheFile(t *testing.T) {
	m := follow(t)
	expect(t, m, 0x100, "")
	text := "nonsense\n100 ffffffffffffffff vast\n300 10 " + strings.Repeat("x", 2*maxLine) + "\n0x100 0x10 one\n200 10 tw"
	ownMap(t, text)
	expect(t, m, 0x100, "one")
	expect(t, m, 0x200, "")
	expect(t, m, 0x300, "")
	ownMap(t, text+"o words\n")
	expect(t, m, 0x20f, "two words")
	ownMap(t, "100 10 anew\n"+strings.Repeat("\n", len(text)))
	expect(t, m, 0x100, "anew")

	m.Hold(0x205)
	m.Hold(0x205)
	m.retire()
	m.Release(0x205)
	expect(t, m, 0x205, "two words")
	m.Release(0x205)
	expect(t, m, 0x205, "")
}

// A watcher keeps what it was last told.
type watcher struct{ stamp, generation uint64 }

func (w *watcher) WatchPerfMap(_ int, _ *os.File, stamp, generation uint64) error {
	*w = watcher{stamp, generation}
	return nil
}

func (w *watcher) UnwatchPerfMap(int) {}

// An event is at address 0x105, with the map as it is.
type event struct {
	time  uint64
	stamp Stamp
}

func eventAfter(t *testing.T, text string) event {
	info, err := os.Stat(ownMap(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return event{procfs.Now(), stampOf(info)}
}

func (e event) use(m *Map) Use { return m.UseAt(0x105, m.At(e.time, e.stamp)) }

func expectUses(t *testing.T, m *Map, want string, uses ...Use) {
	t.Helper()
	m.Refresh()
	var names []string
	for _, use := range uses {
		name, _ := m.Find(0x105, use)
		names = append(names, name)
	}
	if got := strings.Join(names, ","); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnEventHasTheNameOfItsTime(t *testing.T) {
	text := "200 10 other\n"
	ownMap(t, text)
	m, kernel := follow(t), new(watcher)
	m.maps.Watcher = kernel
	m.maps.Publish()
	var events []event
	for _, line := range []string{"300 10 early\n", "100 10 one\n", "f0 20 two\n", "100 10 one\n", "104 4 three\n"} {
		text += line
		events = append(events, eventAfter(t, text))
	}
	var uses []Use
	for _, e := range events {
		uses = append(uses, e.use(m))
	}
	if uses[0] != uses[1] || uses[1] != uses[3] {
		t.Error("one function has two uses")
	}
	rewritten := eventAfter(t, "100 10 anew\n")
	expectUses(t, m, "one,one,two,one,three,anew,three", append(uses, rewritten.use(m), events[4].use(m))...)

	if again := m.maps.Publish(); !again || *kernel != (watcher{0, 1}) {
		t.Errorf("at first the kernel is told %+v", kernel)
	}
	if again := m.maps.Publish(); again || *kernel != (watcher{uint64(rewritten.stamp), 1}) {
		t.Errorf("then the kernel is told %+v", kernel)
	}
	// Only an address that a stack holds sets identities apart.
	eventAfter(t, "100 10 anew\n200 10 unused\n").use(m)
	if m.maps.Publish(); kernel.generation != 1 {
		t.Errorf("generation %d", kernel.generation)
	}
}

func TestANameThatCannotBeToldIsLeftOut(t *testing.T) {
	before := event{time: procfs.Now()}
	ownMap(t, "100 10 one\n100 10 two\n")
	m := follow(t)
	expectUses(t, m, ",two", before.use(m), event{time: procfs.Now()}.use(m))

	ownMap(t, "")
	m = follow(t)
	buffered := event{time: procfs.Now()}.use(m)
	ownMap(t, "100 10 one\n100 10 two\n")
	expectUses(t, m, "", buffered)
}

func TestDumpsNameWhatCameBefore(t *testing.T) {
	const interpreter = "900 10 Interpreter\n"
	ownMap(t, interpreter+"100 10 stale\n")
	m := follow(t)
	m.Refresh()
	use := event{time: procfs.Now()}.use(m)
	expectUses(t, m, "stale", use)
	ownMap(t, interpreter+"100 10 next\n")
	expectUses(t, m, "next", use)
	ownMap(t, interpreter+"100 10 much later\n")
	expectUses(t, m, "next", use)
}

func TestMapsShareTheirMemory(t *testing.T) {
	const room = 2*entryBytes + len("one")
	var warnings []string
	maps := New(func(message string) { warnings = append(warnings, message) })
	defer maps.Close()
	maps.room = room
	ownMap(t, strings.Repeat("100 10 one\n", 9)+"200 10 two\n300 10 three\n")
	first, second := maps.Of(os.Getpid(), 1), maps.Of(os.Getpid(), 2)
	expect(t, first, 0x200, "two")
	expect(t, first, 0x300, "")
	expect(t, second, 0x100, "")
	if first.retire(); maps.room != room || len(warnings) != 1 {
		t.Errorf("%d of %d bytes came back, after the warnings %q", maps.room, room, warnings)
	}
}

func TestRefusesStaleAndForeignMaps(t *testing.T) {
	need.Root(t)
	path := ownMap(t, "100 10 one\n")
	if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	expect(t, follow(t), 0x100, "")
	ownMap(t, "100 10 one\n")
	expect(t, follow(t), 0x100, "one")
	if err := os.Chown(path, 12345, 0); err != nil {
		t.Fatal(err)
	}
	expect(t, follow(t), 0x100, "")
}

func TestLendsNoSecrets(t *testing.T) {
	need.Root(t)
	path := ownMap(t, "100 10 secret\n")
	opens := func(user int) bool {
		file := owner{pid: os.Getpid(), user: user}.open()
		return file != nil && file.Close() == nil
	}
	if !opens(anyUser) || opens(12345) {
		t.Error("a map that only root may read is not only for root")
	}
	t.Cleanup(func() { os.Remove(path + ".real") })
	if err := os.Chmod(path, 0o644); err != nil || !opens(12345) {
		t.Errorf("a public map of root's is refused (error: %v)", err)
	}
	if err := errors.Join(os.Rename(path, path+".real"), os.Symlink(path+".real", path)); err != nil || opens(anyUser) {
		t.Errorf("a link is followed (error: %v)", err)
	}
}
