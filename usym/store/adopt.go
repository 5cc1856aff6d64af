package store

import (
	"fmt"
	"os"
	"strings"

	"sonde/usym/procfs"
)

// Adopt is Find for a file that a thread has opened, and has not mapped yet. opened stays the caller's.
func (s *Store) Adopt(thread int, opened *os.File) (*File, error) {
	link := fmt.Sprint("/proc/self/fd/", opened.Fd())
	path, err := os.Readlink(link)
	if err != nil {
		return nil, err
	}
	descriptor, at, err := openWithVersion(link)
	if err != nil {
		return nil, err
	}
	seen := Mapping{Thread: thread, Path: strings.TrimSuffix(path, procfs.Deleted), Inode: at.inode}
	f := s.adopt(descriptor, at, &File{Path: seen.Path, store: s, seen: seen})
	f.searchContainer(seen)
	return f, nil
}
