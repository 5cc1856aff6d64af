// Package cgroups knows the machine's version 2 cgroups, and the container, pod and unit that each belongs to.
//
// It reads the tree once. From then on a program in the kernel reports each cgroup that is made or
// removed, with its name, so none is missed however briefly it lasts. From that it keeps the kernel's
// maps up to date: the names for the builtins (names.go), and the cgroups that the flags choose (choice.go).
package cgroups

import (
	"errors"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/engines"
	"sonde/runtime/internal/scope"
	"sonde/usym/procfs"
)

const (
	// The removed cgroups are forgotten when there are this many.
	removedBatch = 256
	// lingering is how long after that a dying thread may still run in one.
	lingering = time.Second
	// rootID is that of the top of the machine's tree.
	rootID = 1
)

// A group is one cgroup. Its container and unit may be those of a group above it.
type group struct {
	id uint64
	// path is from the root. A group that sonde's mount does not show has only its own name there, and is hidden.
	path      string
	hidden    bool
	container *engines.Container
	unit      string
	chosen    bool
	removed   time.Time
}

// Options are what a Tree needs to know of the run.
type Options struct {
	Types    *ktypes.Kernel
	Features *features.Set
	Log      *diagnostics.Log
}

// A Tree is safe for concurrent use.
type Tree struct {
	Options
	root string

	mu      sync.Mutex
	watcher *watcher
	groups  map[uint64]*group
	// choice is nil if no flag chooses containers.
	choice *Choice
	// removed is in the order of their times.
	removed []*group
	names   []nameMap
}

// Watch reads the tree, and follows it until Close. The choice may be nil.
func Watch(options Options, choice *Choice) (_ *Tree, err error) {
	t := &Tree{Options: options, groups: map[uint64]*group{}}
	if t.root, err = findRoot(); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if choice != nil {
		err = choice.open(t.Log, sync.OnceValue(t.survey))
	}
	if t.choice = choice; err == nil {
		t.watcher, err = watch(t.Types, choice, t.Sync)
	}
	if err != nil {
		return nil, errors.Join(err, choice.close())
	}
	if id, _ := identify(t.root); choice != nil && id != rootID {
		t.Log.Warnf("Only sonde's own part of the machine's cgroups is mounted here, so containers that already run outside it are not traced. " +
			"Give sonde's container the machine's process ids or its cgroup namespace")
	}
	t.scan()
	return t, nil
}

// survey returns the containers that run now, before the tree is followed.
func (t *Tree) survey() (running []*engines.Container) {
	t.scan()
	for _, g := range t.groups {
		if g.container != nil {
			running = append(running, g.container)
		}
	}
	clear(t.groups)
	return running
}

// IsMounted reports whether there is a tree to watch.
func IsMounted() bool {
	_, err := findRoot()
	return err == nil
}

// findRoot prefers a mount of the whole tree. In a container, only the first process may have one.
func findRoot() (string, error) {
	own, err := scope.CgroupRoot("")
	if id, _ := identify(own); id != rootID {
		if machines, err := scope.CgroupRoot(procfs.Root(1)); err == nil {
			if id, _ := identify(machines); id == rootID {
				return machines, nil
			}
		}
	}
	return own, err
}

// identify returns 0 for a folder that has gone. A cgroup's id is its inode number.
func identify(folder string) (id uint64, hasChildren bool) {
	var stat syscall.Stat_t
	if syscall.Stat(folder, &stat) != nil {
		return 0, false
	}
	return stat.Ino, stat.Nlink != 2
}

// scan brings the groups in line with the folders.
func (t *Tree) scan() {
	present := map[uint64]bool{}
	var visit func(parent *group, name, folder string)
	visit = func(parent *group, name, folder string) {
		id, hasChildren := identify(folder)
		if id == 0 {
			return
		}
		g := t.add(id, parent, name)
		if present[id] = true; !hasChildren {
			return
		}
		entries, _ := os.ReadDir(folder) // Cgroups come and go.
		for _, entry := range entries {
			if entry.IsDir() {
				visit(g, entry.Name(), folder+"/"+entry.Name())
			}
		}
	}
	visit(&group{}, "", t.root)
	for id, g := range t.groups {
		if !present[id] && !g.hidden {
			t.remove(id)
		}
	}
}

// add returns the group, which may be known already. The parent is nil if it is not known.
func (t *Tree) add(id uint64, parent *group, name string) *group {
	if known := t.groups[id]; known != nil {
		return known
	}
	g := &group{hidden: true}
	if parent != nil {
		*g = *parent
	}
	g.id, g.path, g.removed = id, path.Join("/", g.path, name), time.Time{}
	if container, ok := engines.Describe(g.path); ok {
		g.container, g.chosen = &container, t.choice != nil && t.choice.matches(&container) || g.chosen
	}
	if g.unit == "" && slices.Contains(unitTypes, path.Ext(name)) {
		g.unit = name
	}
	if t.groups[id] = g; t.choice != nil {
		t.choice.decide(g)
	}
	for _, m := range t.names {
		m.publish(g)
	}
	return g
}

// unitTypes are those of systemd's units that have processes. The outermost counts, as for ps.
var unitTypes = []string{".service", ".scope", ".socket", ".mount", ".swap"}

func (t *Tree) remove(id uint64) {
	if g := t.groups[id]; g != nil && g.removed.IsZero() {
		g.removed, t.removed = time.Now(), append(t.removed, g)
	}
}

// Sync takes in all that has happened until now.
func (t *Tree) Sync() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sync()
}

func (t *Tree) sync() {
	if t.watcher == nil {
		return
	}
	lost := t.watcher.drain(func(c change) {
		if c.removed {
			t.remove(c.id)
		} else {
			t.add(c.id, t.groups[c.parent], c.name)
		}
	})
	if lost {
		t.Log.Warnf("Cgroups came and went faster than sonde could follow. A container that has gone meanwhile is not named, and may not have been traced")
		t.scan()
	}
	if t.names == nil { // Otherwise stand-ins may refer to them.
		t.forget(t.expired())
	}
}

// Expired returns the cgroups that no event can come from any more, once they are worth the work of forgetting.
func (t *Tree) Expired() map[uint64]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expired()
}

func (t *Tree) expired() map[uint64]bool {
	if len(t.removed) < removedBatch || time.Since(t.removed[removedBatch-1].removed) < lingering {
		return nil
	}
	ids := map[uint64]bool{}
	for _, g := range t.removed {
		if time.Since(g.removed) >= lingering {
			ids[g.id] = true
		}
	}
	return ids
}

// Forget takes what Expired has returned, once no stand-in is left for any of those.
func (t *Tree) Forget(ids map[uint64]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(ids)
}

func (t *Tree) forget(ids map[uint64]bool) {
	t.removed = slices.DeleteFunc(t.removed, func(g *group) bool { return ids[g.id] })
	for id := range ids {
		if delete(t.groups, id); t.choice != nil {
			t.choice.forget(id)
		}
		for _, m := range t.names {
			_ = m.kernel.Delete(id) // It may have had no room.
		}
	}
}

// ChosenFolders returns those of the chosen containers that are there now. One may be below another.
func (t *Tree) ChosenFolders() (folders []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sync()
	for _, g := range t.groups {
		if g.chosen && !g.hidden && g.removed.IsZero() {
			folders = append(folders, t.root+g.path)
		}
	}
	return folders
}

// Close reports what the choice has missed.
func (t *Tree) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sync()
	err := errors.Join(t.watcher.close(), t.choice.close())
	t.watcher = nil
	return err
}
