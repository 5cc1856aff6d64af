package stacks

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes/all"
	"sonde/usym/cfi"
	"sonde/usym/store"
)

const (
	maxKeys = 4 * walker.MaxTables
	// maxOpenRules bounds the files whose rules are at hand for snapshots. Each stays open.
	maxOpenRules = 128
	// idleRounds is how many calls of closeIdle a file's rules outlast without use.
	idleRounds = 10
)

// codeFiles knows files by the kernel's keys, and has their rules for the user-space walker.
type codeFiles struct {
	walker *walker.Walker
	// files holds nil for a key that is known to be no file's present one.
	files *simplelru.LRU[uint64, *store.File]
	keys  *simplelru.LRU[*store.File, uint64]
	open  *simplelru.LRU[*store.File, *openRules]
	// closed says that some rules have left open.
	closed bool
	// keepsKeys is set once a script depends on stacks' identities. The kernel then goes on with a file's first key.
	firstKeys *simplelru.LRU[content, uint64]
	keepsKeys bool
}

// A content is what stays the same when a file is renamed or deleted. Without the build id, a copy over it might too.
type content struct {
	lastingKey uint32
	buildID    string
}

type openRules struct {
	table *cfi.Table
	idle  int
}

func newCodeFiles(w *walker.Walker) *codeFiles {
	c := &codeFiles{walker: w}
	// NewLRU fails only for a size below one.
	c.files, _ = simplelru.NewLRU[uint64, *store.File](maxKeys, nil)
	c.keys, _ = simplelru.NewLRU[*store.File, uint64](maxKeys, nil)
	c.firstKeys, _ = simplelru.NewLRU[content, uint64](maxKeys, nil)
	c.open, _ = simplelru.NewLRU(maxOpenRules, func(_ *store.File, r *openRules) {
		r.table.File().Close()
		c.closed = true
	})
	return c
}

func (c *codeFiles) byKey(key uint64) *store.File {
	file, _ := c.files.Get(key)
	return file
}

// key returns the kernel's key for a file, or zero if the file cannot be had.
func (c *codeFiles) key(file *store.File) uint64 {
	if key, ok := c.keys.Get(file); ok || !c.walker.Keys() {
		return key
	}
	image, err := file.Open()
	if err != nil {
		return 0
	}
	defer image.Close()
	key := uint64(walker.VDSOKey)
	if image.OS() != nil {
		key, _ = c.walker.FileKey(image.OS()) // zero for a file that cannot be mapped
	}
	// Had it been overwritten meanwhile, the key would be that of its new content.
	again, err := file.Open()
	if err != nil {
		return 0
	}
	again.Close()
	key = c.firstKey(file, key)
	c.keys.Add(file, key)
	// The first file keeps a key that containers share, since its symbols may have been read.
	if first := c.byKey(key); key != 0 && (first == nil || !first.IsOpen() || first.OverwrittenBy(0)) {
		c.files.Add(key, file)
	}
	return key
}

// firstKey returns the key that the kernel is to use for a file, given its present one.
func (c *codeFiles) firstKey(file *store.File, key uint64) uint64 {
	same := content{walker.LastingPart(key), file.BuildID()}
	if key == 0 || same.buildID == "" {
		return key
	}
	if first, seen := c.firstKeys.Get(same); seen && c.keepsKeys && first != key && c.walker.Alias(key, first) == nil {
		return first
	}
	c.firstKeys.Add(same, key)
	return key
}

// learn is told of a key that the kernel gave for what the history takes to be this file. The
// file's key is then found anew, since a rename or a deletion changes it.
func (c *codeFiles) learn(key uint64, file *store.File) {
	if c.files.Contains(key) {
		return
	}
	c.keys.Remove(file)
	if present := c.key(file); present != key && present != 0 {
		c.files.Add(key, nil)
	}
}

// rebind makes a file the one that a key stands for, if it has that key and can still be read.
func (c *codeFiles) rebind(key uint64, file *store.File) bool {
	if file.OverwrittenBy(0) || c.key(file) != key {
		return false
	}
	c.files.Add(key, file)
	return true
}

// contradicts reports whether the kernel's key for a frame rules out the file that the history has there.
func (c *codeFiles) contradicts(key uint64, file *store.File) bool {
	if key == 0 {
		return false // Anonymous code may be a file's, moved to huge pages.
	}
	own := c.key(file)
	return key == walker.AnonymousDataKey || own != 0 && !walker.MayBeSameFile(own, key)
}

// rules returns nil for anonymous code, and for a file that cannot be had.
func (c *codeFiles) rules(file *store.File) *cfi.Table {
	if file == nil {
		return nil
	}
	if r, ok := c.open.Get(file); ok {
		r.idle = 0
		return r.table
	}
	image, err := file.Open()
	if err != nil {
		return nil
	}
	table := cfi.New(image, file.OpenDebug, all.Rules)
	c.open.Add(file, &openRules{table: table})
	return table
}

// closeIdle closes the rules that snapshots have stopped needing. It reports whether any
// have been closed since its last call.
func (c *codeFiles) closeIdle() (closed bool) {
	for _, file := range c.open.Keys() {
		r, _ := c.open.Peek(file)
		if r.idle++; r.idle > idleRounds {
			c.open.Remove(file)
		}
	}
	closed, c.closed = c.closed, false
	return closed
}

func (c *codeFiles) close() { c.open.Purge() }
