package elffile

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Same reports whether a uprobe in one file is a uprobe in the other. Two containers of one image have the
// same files under different devices, since each has an overlay of its own.
func (f *File) Same(other *File) bool {
	if f.info == nil || other.info == nil || f.Start != other.Start {
		return f == other
	}
	if os.SameFile(f.info, other.info) {
		return true
	}
	// An overlay may put the number of the layer in the high bits of the inode's.
	a, b := f.Stat(), other.Stat()
	return uint32(a.Ino) == uint32(b.Ino) && a.Size == b.Size && a.Mtim == b.Mtim && a.Ctim == b.Ctim && (f.isOverlaid() || other.isOverlaid())
}

// Stat returns what the file was when it was opened. It is not for an image in memory.
func (f *File) Stat() *syscall.Stat_t { return f.info.Sys().(*syscall.Stat_t) }

func (f *File) isOverlaid() bool {
	var system unix.Statfs_t
	return unix.Statfs(f.KernelPath(), &system) == nil && system.Type == unix.OVERLAYFS_SUPER_MAGIC
}
