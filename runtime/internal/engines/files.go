package engines

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"sonde/usym/guarded"
)

// A larger file is not read. podman's list of containers takes half a KiB for each.
const maxRootFile, maxUserFile = 64 << 20, 4 << 20

// files are those of one user's engines, below a root folder that no symbolic link leads out of.
type files struct {
	root string
	uid  uint32
}

func (f files) rootless() bool { return f.uid != 0 }

// open returns nil for all but a regular file of a sane size. A user's must be that user's own,
// or a link could pass off another's container.
func (f files) open(path string) (*guarded.File, fs.FileInfo) {
	file, err := guarded.Open(path, func(flags int) (int, error) {
		root, err := unix.Open(f.root, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(root)
		return unix.Openat2(root, path, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	})
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil || info.Size() > maxRootFile ||
		f.rootless() && (info.Size() > maxUserFile || info.Sys().(*syscall.Stat_t).Uid != f.uid) {
		file.Close()
		return nil, nil
	}
	return file, info
}

// content returns nil after an error.
func content(file io.ReaderAt, info fs.FileInfo) []byte {
	data := make([]byte, info.Size())
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil
	}
	return data
}

// read returns nil for a file that is missing or refused.
func (f files) read(path string) []byte {
	file, info := f.open(path)
	if file == nil {
		return nil
	}
	defer file.Close()
	return content(file, info)
}

func (f files) decode(path string, into any) bool { return json.Unmarshal(f.read(path), into) == nil }

// home returns the user's folder, if /etc/passwd has it.
func (f files) home() (string, bool) {
	uid := fmt.Sprint(f.uid)
	for line := range strings.Lines(string(files{root: f.root}.read("/etc/passwd"))) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid {
			return fields[5], true
		}
	}
	return "", false
}

// An index has what one file says of many containers or pods, by id.
type index map[string]Container

// An indexed file stays parsed until it changes, or sonde's start would parse it once for each container.
type indexed struct {
	stamp stamp
	index index
}

type stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

var indexes = sync.OnceValue(func() *lru.Cache[string, indexed] {
	cache, _ := lru.New[string, indexed](8) // It fails only for a size of zero.
	return cache
})

// lookUp finds an id in a file that lists many.
func (f files) lookUp(path, id string, parse func([]byte) index) (Container, bool) {
	file, info := f.open(path)
	if file == nil {
		return Container{}, false
	}
	defer file.Close()
	stat := info.Sys().(*syscall.Stat_t)
	now := stamp{stat.Ino, stat.Size, stat.Ctim}
	known, _ := indexes().Get(f.root + path)
	if known.stamp != now {
		known = indexed{now, parse(content(file, info))}
		indexes().Add(f.root+path, known)
	}
	c, found := known.index[id]
	return c, found
}
